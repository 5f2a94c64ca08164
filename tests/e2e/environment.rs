//! What a session takes from its client, and what it does not.
