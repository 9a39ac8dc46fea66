//! Real spherical harmonics to degree 3, four to a cell, with the Condon-Shortley phase, as
//! 3DGS stores view-dependent colour (Kerbl et al. 2023).

use super::colours::COLOUR_COLUMNS;
use crate::gpu::kernel::*;
use crate::splats::SH_DC;

const LINEAR: f32 = 0.488_602_5;
const XY: f32 = 1.092_548_4;
const ZZ: f32 = 0.315_391_57;
const XX_YY: f32 = 0.546_274_2;
const CUBIC: f32 = 0.590_043_6;
const XYZ: f32 = 2.890_611_4;
const X_ZZ: f32 = 0.457_045_8;
const ZZZ: f32 = 0.373_176_33;
const Z_XX_YY: f32 = 1.445_305_7;

/// The harmonics' constant factors in one column, zeroed above `degree`.
#[cube]
fn norms(#[comptime] column: usize, degree: u32) -> Vec4 {
    let first = f32::cast_from(degree >= 1);
    let second = f32::cast_from(degree >= 2);
    let third = f32::cast_from(degree >= 3);
    if comptime!(column == 0) {
        vec4(SH_DC, -LINEAR, LINEAR, -LINEAR) * vec4(1.0, first, first, first)
    } else if comptime!(column == 1) {
        vec4(XY, -XY, ZZ, -XY).times(second)
    } else if comptime!(column == 2) {
        vec4(XX_YY, -CUBIC, XYZ, -X_ZZ) * vec4(second, third, third, third)
    } else {
        vec4(ZZZ, -X_ZZ, Z_XX_YY, -CUBIC).times(third)
    }
}

#[cube]
pub fn basis(direction: Vec3, degree: u32) -> Array<Vec4> {
    let (x, y, z) = (direction.x(), direction.y(), direction.z());
    let (xx, yy, zz) = (x * x, y * y, z * z);
    let mut basis = Array::<Vec4>::new(COLOUR_COLUMNS);
    basis[0] = vec4(1.0, y, z, x);
    basis[1] = vec4(x * y, y * z, 3.0 * zz - 1.0, x * z);
    basis[2] = vec4(xx - yy, y * (3.0 * xx - yy), x * y * z, y * (5.0 * zz - 1.0));
    basis[3] = vec4(z * (5.0 * zz - 3.0), x * (5.0 * zz - 1.0), z * (xx - yy), x * (xx - 3.0 * yy));
    #[unroll]
    for column in 0..COLOUR_COLUMNS {
        basis[column] *= norms(column, degree);
    }
    basis
}

/// The gradient, along the sphere, of the harmonics summed with `weights`.
#[cube]
pub fn direction_gradient(direction: Vec3, degree: u32, weights: &Array<Vec4>) -> Vec3 {
    let (x, y, z) = (direction.x(), direction.y(), direction.z());
    let (xx, yy, zz) = (x * x, y * y, z * z);
    let a = weights[0] * norms(0usize, degree);
    let b = weights[1] * norms(1usize, degree);
    let c = weights[2] * norms(2usize, degree);
    let d = weights[3] * norms(3usize, degree);
    let grad_x = a.w()
        + b.x() * y
        + b.w() * z
        + c.xyz().dot(vec3(2.0f32 * x, 6.0f32 * x * y, y * z))
        + vec3(d.y(), d.z(), d.w()).dot(vec3(
            5.0f32 * zz - 1.0,
            2.0f32 * x * z,
            3.0f32 * (xx - yy),
        ));
    let grad_y = a.y()
        + b.x() * x
        + b.y() * z
        + c.dot(vec4(-2.0f32 * y, 3.0f32 * (xx - yy), x * z, 5.0f32 * zz - 1.0))
        - y * (2.0f32 * d.z() * z + 6.0f32 * d.w() * x);
    let grad_z = a.z()
        + vec3(b.y(), b.z(), b.w()).dot(vec3(y, 6.0f32 * z, x))
        + y * (c.z() * x + 10.0f32 * c.w() * z)
        + d.xyz().dot(vec3(15.0f32 * zz - 3.0, 10.0f32 * x * z, xx - yy));
    let gradient = vec3(grad_x, grad_y, grad_z);
    gradient - direction.times(gradient.dot(direction))
}
