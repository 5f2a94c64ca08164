//! Generated commands give the same output and status in cleat as in the plain shell.
