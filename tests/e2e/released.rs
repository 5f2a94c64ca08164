//! What release 0.1 served and stored keeps working.
