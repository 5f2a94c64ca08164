//! Nothing that one session prints or one client sends holds up another.
