//! What the compact formats share.

use glam::{Vec3, Vec4};

use super::model::{Splat, morton_order};

/// The nearest of the steps 0 to `most` to a share from 0 to 1.
pub fn to_steps(share: f32, most: u32) -> u32 {
    ((share * most as f32 + 0.5) as u32).min(most)
}

pub fn to_byte(share: f32) -> u8 {
    to_steps(share, 255) as u8
}

/// Where `value` lies between two others, from 0 to 1.
pub fn share_between(value: Vec3, [low, high]: [Vec3; 2]) -> Vec3 {
    (value - low) / (high - low).max(Vec3::splat(f32::MIN_POSITIVE))
}

pub fn unit(quaternion: [f32; 4]) -> [f32; 4] {
    Vec4::from(quaternion).normalize_or(Vec4::X).into()
}

/// The index of a quaternion's largest part and the other three, scaled to reach ±1, with the
/// sign that makes the largest positive.
pub fn smallest_three(quaternion: [f32; 4]) -> (usize, [f32; 3]) {
    let parts = unit(quaternion);
    let largest = Vec4::from(parts).abs().max_position();
    let scale = std::f32::consts::SQRT_2.copysign(parts[largest]);
    (largest, [0, 1, 2].map(|index| scale * parts[index + usize::from(index >= largest)]))
}

pub fn from_smallest_three(largest: usize, others: [f32; 3]) -> [f32; 4] {
    let others = Vec3::from(others) * std::f32::consts::FRAC_1_SQRT_2;
    [0, 1, 2, 3].map(|index| match index == largest {
        true => (1.0 - others.length_squared()).max(0.0).sqrt(),
        false => others[index - usize::from(index > largest)],
    })
}

/// Neighbours in a file that are neighbours in space compress well.
pub fn in_morton_order(rows: &[Splat]) -> Vec<&Splat> {
    let positions: Vec<Vec3> = rows.iter().map(|splat| splat.position.into()).collect();
    morton_order(&positions).into_iter().map(|index| &rows[index as usize]).collect()
}
