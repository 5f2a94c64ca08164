//! What is particular to zsh.
