//! Field values: several numbers in one call, each with a result of its own.

use super::device::MOST_COUNTED;
use super::{Answer, Device, Error, Result, ffi};

impl Device {
    /// Each request is a field's id and its scope. The answers come in the same order.
    pub fn fields(&self, requests: impl IntoIterator<Item = (u32, u32)>) -> Result<impl Iterator<Item = Result<u64>>> {
        let unanswered = ffi::FieldValue { bits: u64::MAX, value_type: u32::MAX, ..Default::default() };
        let mut fields: Vec<_> =
            requests.into_iter().map(|(id, scope)| ffi::FieldValue { id, scope, ..unanswered }).collect();
        let Answer(call) = call!(self.library, fields(self.handle, fields.len() as i32, fields.as_mut_ptr()))?;
        Ok(fields.into_iter().map(move |field| match field.result {
            ffi::SUCCESS => decode(&field).filter(|&value| value <= MOST_COUNTED).ok_or(Error::nonsense(call)),
            // Old GPUs say this of fields that they do not have.
            ffi::INVALID_ARGUMENT => Err(Error { call, code: ffi::NOT_SUPPORTED }),
            code => Err(Error { call, code }),
        }))
    }

    /// None for those that the GPU does not have. It is an error if that is all of them, or if any other fails.
    pub fn some_fields<const N: usize>(&self, ids: [u32; N], scope: u32) -> Result<[Option<u64>; N]> {
        let (mut values, mut absence) = ([None; N], None);
        for (value, answer) in values.iter_mut().zip(self.fields(ids.map(|id| (id, scope)))?) {
            match answer {
                Ok(number) => *value = Some(number),
                Err(error) if error.is_absent() => absence = Some(error),
                Err(error) => return Err(error),
            }
        }
        absence.filter(|_| values == [None; N]).map_or(Ok(values), Err)
    }
}

/// The value is a C union, so a narrow type sits in its first bytes.
fn decode(field: &ffi::FieldValue) -> Option<u64> {
    let bytes = field.bits.to_ne_bytes();
    match field.value_type {
        ffi::VALUE_U64 | ffi::VALUE_ULONG => Some(field.bits),
        ffi::VALUE_I64 => field.bits.cast_signed().try_into().ok(),
        ffi::VALUE_U32 => Some(u32::from_ne_bytes(*bytes.first_chunk()?).into()),
        ffi::VALUE_I32 => i32::from_ne_bytes(*bytes.first_chunk()?).try_into().ok(),
        ffi::VALUE_U16 => Some(u16::from_ne_bytes(*bytes.first_chunk()?).into()),
        ffi::VALUE_F64 => Some(f64::from_bits(field.bits)).filter(|value| *value >= 0.0).map(|value| value as u64),
        _ => None,
    }
}
