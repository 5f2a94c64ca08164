//! Sessions in which something else takes the shell's place.
