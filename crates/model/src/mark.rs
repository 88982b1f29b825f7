//! A short stand-in for a text, so that a record can name it without holding it.

/// It stands for a list's value, a label, an annotation, or a server's counters and lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark(pub(crate) u64);

impl Mark {
    /// 48 bits of FNV-1a, with the byte 255 after each part. It is stored, so it may not change.
    pub fn of(parts: &[&str]) -> Self {
        let bytes = parts.iter().flat_map(|part| part.bytes().chain([255]));
        let hash = bytes.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        Self(hash >> 16)
    }

    pub fn of_value(list: &str, value: &str) -> Self {
        Self::of(&["list", list, value])
    }

    pub(crate) const BYTES: usize = 6;

    /// As it is stored: with the least significant byte first.
    pub(crate) fn to_bytes(self) -> [u8; Self::BYTES] {
        std::array::from_fn(|n| self.0.to_le_bytes()[n])
    }

    pub(crate) fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        Self(u64::from_le_bytes(std::array::from_fn(|n| bytes.get(n).copied().unwrap_or(0))))
    }

    pub fn bits(self) -> u64 {
        self.0
    }
}

/// The pairs of hexadecimal numbers in the words of `text` that start with `tag`, as in `w2a.7`.
pub(crate) fn hex_pairs(text: &str, tag: char) -> impl Iterator<Item = (u128, u64)> {
    text.split(' ').filter_map(move |word| {
        let (left, right) = word.strip_prefix(tag)?.split_once('.')?;
        Some((u128::from_str_radix(left, 16).ok()?, u64::from_str_radix(right, 16).ok()?))
    })
}

/// Hexadecimal numbers with commas between them.
pub(crate) fn hex_list<T>(text: &str, read: fn(u64) -> T) -> Option<Vec<T>> {
    text.split_terminator(',').map(|n| u64::from_str_radix(n, 16).ok().map(read)).collect()
}
