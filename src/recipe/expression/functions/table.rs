//! What a function is, and the notation of the tables that list them.

use std::any::Any;
use std::sync::Arc;

use super::call::{Call, Prepared, Result, Stop};
use crate::recipe::data::Value;
use crate::schema::Type;

/// Also takes what was prepared for the arguments before.
type Prepare = fn(&str, &[Prepared]) -> std::result::Result<Prepared, String>;

#[derive(Clone, Copy)]
pub enum Param {
    Any,
    /// A column that is given here is read as text.
    Text,
    /// The left of `=~`, which is text if the right is a regex.
    Searched,
    /// `this`, of which only the names count.
    Header,
    Prepared(Prepare),
    /// Any number more of the one before.
    More,
}

pub(super) fn prepared<T: Any + Send + Sync>(
    made: std::result::Result<T, String>,
) -> std::result::Result<Prepared, String> {
    Ok(Some(Arc::new(made?)))
}

/// What comes of a null where a function asks for a value.
#[derive(Clone, Copy)]
pub enum OnNull {
    Error,
    Null,
    False,
    True,
    Zero,
    MinusOne,
}

pub struct Function {
    pub(super) name: &'static str,
    pub(super) params: &'static [Param],
    pub(super) least: usize,
    pub gives: Type,
    pub(super) on_null: OnNull,
    pub(super) run: for<'a> fn(&Call<'a>) -> Result<Value<'a>>,
}

/// Groups of `name(required; optional) => value;`, each under the type that its functions give and their `OnNull`.
macro_rules! table {
    (|$call:ident| $($gives:ident, $on_null:ident {
        $($name:tt($($required:ident),* $(; $($optional:ident),*)?) => $value:expr;)*
    })*) => {
        &[$($(super::table::Function {
            name: super::table::table!(@name $name),
            params: &[$($required,)* $($($optional,)*)?],
            least: <[&str]>::len(&[$(stringify!($required)),*]),
            gives: crate::schema::Type::$gives,
            on_null: super::table::OnNull::$on_null,
            run: |#[allow(unused_variables)] $call| Ok(crate::recipe::data::Value::from($value)),
        },)*)*]
    };
    (@name $name:ident) => { stringify!($name) };
    (@name $name:literal) => { $name };
}
pub(super) use table;

impl Function {
    pub fn param(&self, index: usize) -> Param {
        let named = self.params.iter().take(index + 1).rfind(|param| !matches!(param, Param::More));
        named.copied().unwrap_or(Param::Any)
    }

    pub(super) fn most(&self) -> Option<usize> {
        (!matches!(self.params.last(), Some(Param::More))).then_some(self.params.len())
    }

    /// It must be called for each row even if its arguments are the same.
    pub fn is_random(&self) -> bool {
        self.name == "random"
    }

    /// Which of so many arguments are compiled.
    pub fn to_prepare(&self, count: usize) -> impl Iterator<Item = usize> {
        (0..count).filter(|index| matches!(self.param(*index), Param::Prepared(_)))
    }

    /// Compiles those whose text is known.
    pub fn prepare<'t>(
        &self,
        count: usize,
        text: impl Fn(usize) -> Option<&'t str>,
    ) -> std::result::Result<Vec<Prepared>, String> {
        let mut all = Vec::new();
        for index in 0..count {
            all.push(match (self.param(index), text(index)) {
                (Param::Prepared(prepare), Some(text)) => prepare(text, &all)?,
                _ => None,
            });
        }
        Ok(all)
    }

    #[inline]
    pub fn call<'a>(&self, call: &Call<'a>) -> std::result::Result<Value<'a>, String> {
        (self.run)(call).or_else(|stop| match (stop, self.on_null) {
            (Stop::Error(cause), _) => Err(format!("`{}`: {cause}", self.name)),
            (Stop::Null, OnNull::Error) => Err(format!("`{}` cannot take a null; test for null first", self.name)),
            (Stop::Null, OnNull::Null) => Ok(Value::Null),
            (Stop::Null, OnNull::False) => Ok(false.into()),
            (Stop::Null, OnNull::True) => Ok(true.into()),
            (Stop::Null, OnNull::Zero) => Ok(0.into()),
            (Stop::Null, OnNull::MinusOne) => Ok((-1).into()),
        })
    }
}
