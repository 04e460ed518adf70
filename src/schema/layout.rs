//! What it takes for a Rust type to be copied to and from the kernel, and to be printed field by field.
#![allow(unsafe_code)]

use crate::support::text::Text;

/// # Safety
/// The type must have no implicit padding, and every bit pattern must be a valid value.
pub unsafe trait Plain: Copy + Default + PartialEq {
    /// None for reserved space.
    fn value(&self) -> Option<Value<'_>> {
        None
    }
}

pub enum Value<'a> {
    Number(i128),
    Text(&'a [u8]),
}

pub trait Record: Plain {
    /// In C order and by C name, without padding and reserved space.
    fn fields(&self) -> Vec<(&'static str, Value<'_>)>;
    #[cfg(test)]
    fn layout_claims() -> Vec<String>;
}

macro_rules! plain_integers {
    ($($type:ty),*) => {$(
        // SAFETY: an integer.
        unsafe impl Plain for $type {
            fn value(&self) -> Option<Value<'_>> {
                Some(Value::Number((*self).into()))
            }
        }
    )*};
}

plain_integers!(u8, u16, u32, u64, i32, i64);

// SAFETY: an array has no padding between its items.
unsafe impl<Item: Plain, const N: usize> Plain for [Item; N] where Self: Default {}

// SAFETY: a transparent array of bytes, whose methods do not rely on finding a NUL.
unsafe impl<const N: usize> Plain for Text<N> {
    fn value(&self) -> Option<Value<'_>> {
        Some(Value::Text(self.bytes()))
    }
}

pub fn bytes_of<Item: Plain>(items: &[Item]) -> &[u8] {
    // SAFETY: a Plain type has no padding, so all its bytes are initialized.
    unsafe { std::slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items)) }
}

/// Takes one value from the start of the bytes. None if they are too few.
pub fn take<Item: Plain>(bytes: &mut &[u8]) -> Option<Item> {
    let own = bytes.split_off(..size_of::<Item>())?;
    // SAFETY: the length is the type's, and any bytes make a valid value of a Plain type.
    Some(unsafe { own.as_ptr().cast::<Item>().read_unaligned() })
}

/// Declares a struct that can be copied to and from the kernel. Padding is spelled out, in fields that start with an
/// underscore.
macro_rules! plain_struct {
    ($name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type,)* }

        const _: () = {
            const fn size_of_plain<Field: Plain>() -> usize {
                size_of::<Field>()
            }
            assert!(size_of::<$name>() == 0 $(+ size_of_plain::<$type>())*, "implicit padding");
        };

        #[allow(unsafe_code)]
        // SAFETY: the assertion above rules out padding, and compiles only if every field is Plain.
        unsafe impl Plain for $name {}
    };
}

/// Declares the Rust twin of a C struct.
macro_rules! record {
    ($name:ident = $c_name:literal { $($field:ident: $type:ty,)* }) => {
        plain_struct!($name { $($field: $type,)* });

        impl Record for $name {
            fn fields(&self) -> Vec<(&'static str, Value<'_>)> {
                let all = [$((stringify!($field), Plain::value(&self.$field))),*];
                all.into_iter().filter(|(name, _)| !name.starts_with('_')).filter_map(|(name, value)| Some((name, value?))).collect()
            }

            #[cfg(test)]
            fn layout_claims() -> Vec<String> {
                let fields = [$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*];
                let in_c = fields.into_iter().filter(|field| field.0 != "_tail");
                let claims = in_c.map(|(name, offset, size)| crate::support::c_checks::field($c_name, name, offset, size));
                claims.chain([format!("sizeof({}) == {}", $c_name, size_of::<$name>())]).collect()
            }
        }
    };
}

pub(crate) use {plain_struct, record};
