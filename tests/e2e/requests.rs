//! Every request gets a reply, however malformed or large it is.
