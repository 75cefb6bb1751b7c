//! What directives work on: values, columns of them, and a batch of rows.

mod arrays;
mod builder;
mod found;
mod frame;
mod twin;
mod value;
mod vector;

pub use arrays::{from_array, to_array};
pub use builder::Builder;
pub use found::Found;
pub use frame::{Fault, Frame, Named, OnOther, Verdict};
pub use twin::{Notation, Twin};
pub use value::{Precision, Value, Width};
pub use vector::Vector;
