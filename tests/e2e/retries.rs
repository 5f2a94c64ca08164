//! A call that is sent again after a restart or a crash is never carried out twice.
