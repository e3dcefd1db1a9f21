//! The numbers that `combine` adds and compares.

use std::fmt;

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

/// A number is a decimal if 28 digits can hold it, so that a sum is exact however its terms were grouped.
#[derive(Clone, Copy)]
pub enum Number {
    Exact(Decimal),
    Float(f64),
}

impl Number {
    pub const ONE: Self = Self::Exact(Decimal::ONE);

    /// A whole number is never rounded, since it may be an id.
    pub fn parse(text: &str) -> Option<Self> {
        let exact = if text.contains(['e', 'E']) {
            Decimal::from_scientific(text)
        } else {
            Decimal::from_str_exact(text)
        };
        match exact {
            Ok(exact) => Some(Self::Exact(exact)),
            Err(_) if text.contains(['.', 'e', 'E']) => Self::finite(text.parse().ok()?),
            Err(_) => None,
        }
    }

    fn finite(float: f64) -> Option<Self> {
        if float.is_finite() { Some(Self::Float(float)) } else { None }
    }

    fn to_float(self) -> f64 {
        match self {
            Self::Exact(exact) => exact.to_f64().unwrap_or_default(),
            Self::Float(float) => float,
        }
    }

    pub fn is_below(self, other: Self) -> bool {
        match (self, other) {
            (Self::Exact(own), Self::Exact(other)) => own < other,
            _ => self.to_float() < other.to_float(),
        }
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Exact(own), Self::Exact(other)) => own.checked_add(other).map(Self::Exact),
            _ => Self::finite(self.to_float() + other.to_float()),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(exact) => exact.normalize().fmt(f),
            Self::Float(float) => write!(f, "{float:e}"),
        }
    }
}
