//! Parquet's ways of writing small integers.

/// Appends `width` bits of each value, which may be up to 28. The values are a multiple of 8 in number.
#[inline(always)]
pub(super) fn push_bits(values: &[u32], width: u32, out: &mut Vec<u8>) {
    let (mut at, end) = (out.len(), out.len() + values.len() / 8 * width as usize);
    out.resize(end + 8, 0);
    let (mut bits, mut used) = (0u64, 0);
    for [first, second] in values.as_chunks().0 {
        bits |= (u64::from(*first) | u64::from(*second) << width) << used;
        used += 2 * width;
        out[at..at + 8].copy_from_slice(&bits.to_le_bytes());
        (at, bits, used) = (at + used as usize / 8, bits >> (used & !7), used % 8);
    }
    out.truncate(end);
}

pub(super) fn push_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(super) fn push_signed_varint(value: i64, out: &mut Vec<u8>) {
    push_varint((value << 1 ^ value >> 63) as u64, out);
}

/// Appends a page's definition levels after their length. `valid` has a bit for each of the `rows`, and no others set.
pub(super) fn push_levels(rows: usize, valid: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    match count_ones(valid) {
        values if values == 0 || values == rows => {
            push_varint((rows as u64) << 1, out);
            out.push((values > 0).into());
        }
        _ => {
            push_varint((valid.len() as u64) << 1 | 1, out);
            out.extend_from_slice(valid);
        }
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

pub(super) fn count_ones(bits: &[u8]) -> usize {
    arrow::util::bit_chunk_iterator::UnalignedBitChunk::new(bits, 0, 8 * bits.len()).count_ones()
}
