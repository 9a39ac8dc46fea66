//! The EPSG dataset's coordinate systems, from the table that `scripts/make_crs_table.py` writes.

use std::sync::LazyLock;

static TABLE: LazyLock<String> = LazyLock::new(|| {
    let packed = &include_bytes!("../../assets/epsg.txt.gz")[..];
    std::io::read_to_string(flate2::read::GzDecoder::new(packed)).expect("a test reads the table")
});

pub enum Entry {
    Horizontal {
        proj: &'static str,
        /// Of its datum's shift to WGS 84, in metres, if one is known.
        error: Option<f64>,
    },
    /// The metres in its unit.
    Vertical(f64),
    /// The codes of its parts, as in `26918+6360`.
    Compound(&'static str),
}

/// Current codes come before deprecated ones.
pub fn entries() -> impl Iterator<Item = (u16, Entry)> {
    TABLE.lines().filter_map(|line| {
        let (code, rest) = line.split_once(' ')?;
        let entry = match rest.split_once(' ')? {
            ("V", metres) => Entry::Vertical(metres.parse().ok()?),
            ("C", parts) => Entry::Compound(parts),
            (error, proj) => Entry::Horizontal { proj, error: error.parse().ok() },
        };
        Some((code.parse().ok()?, entry))
    })
}
