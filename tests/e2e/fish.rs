//! What is particular to fish.
