//! History on a disk that fills up, fails or loses files.
