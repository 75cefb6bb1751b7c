//! Reading files, through the binary and the library.
