//! What a command leaves behind in the terminal does not reach the next.
