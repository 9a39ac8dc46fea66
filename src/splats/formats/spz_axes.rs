//! SPZ's coordinate-system extension. Extensions are records of a type, a length and a payload.

use anyhow::{Context, Result};
use glam::{DMat3, DVec3};

const COORDINATE_SYSTEM: u32 = 0xadbe_0003;
/// By their codes from 1: where x, y and z point, of left, right, up, down, forward and back.
/// These are what the reference library (0.3.2) stores. Its own names for 9 and 10 are swapped
/// with those for 15 and 16.
const SYSTEMS: [&str; 16] = [
    "LDB", "RDB", "LUB", "RUB", "LDF", "RDF", "LUF", "RUF", "LBU", "RBU", "LFU", "RFU", "LBD",
    "RBD", "LFD", "RFD",
];

/// The record that names the format's default axes, with y up and z backward.
pub fn record() -> Vec<u8> {
    let code = SYSTEMS.iter().take_while(|&&it| it != "RUB").count() as u32 + 1;
    [COORDINATE_SYSTEM, 4, code].map(u32::to_le_bytes).concat()
}

/// From the axes that the `records` name, if they do, to a PLY's.
pub fn to_ply_axes(mut records: &[u8]) -> Result<Option<DMat3>> {
    let word = |bytes: &mut &[u8]| Some(u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?));
    while let Some((kind, length)) = word(&mut records).zip(word(&mut records)) {
        let mut payload =
            records.split_off(..length as usize).context("an extension has no end")?;
        if let (COORDINATE_SYSTEM, Some(code @ 1..)) = (kind, word(&mut payload)) {
            let name = SYSTEMS.get(code as usize - 1);
            let name = name.with_context(|| format!("its coordinate system {code} is unknown"))?;
            let [x, y, z] = [0, 1, 2].map(|axis| match name.as_bytes()[axis] {
                b'R' => DVec3::X,
                b'L' => DVec3::NEG_X,
                b'D' => DVec3::Y,
                b'U' => DVec3::NEG_Y,
                b'F' => DVec3::Z,
                _ => DVec3::NEG_Z,
            });
            return Ok(Some(DMat3::from_cols(x, y, z)));
        }
    }
    Ok(None)
}
