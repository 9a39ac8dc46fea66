//! Projection's backward pass and Adam in one kernel, so that no splat's gradient is ever stored.

use crate::gpu::kernel::*;
use crate::render::CameraUniforms;
use crate::render::device::{
    COLOUR_COLUMNS, Footprint, GEOMETRY_COLUMNS, Gaussian, Shading, Sums, VOID, cell,
    fetch_channel, peak_of, project_backward, store_channel, unpack_channel,
};
use crate::splats::SH_DC;

const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.999;
const EPSILON: f32 = 1e-15;
/// A column for each of the geometry's, whose words hold both moments as bfloat16, and one with
/// the second moment of each colour channel and how often the splat is seen.
pub const MOMENT_COLUMNS: usize = GEOMETRY_COLUMNS + 1;
/// The share of steps that see a splat is a running mean, stored less its starting value.
const SEEN_AT_FIRST: f32 = 0.2;
const SEEN_RATE: f32 = 0.004;
/// A splat that this share of the steps see has the full learning rate.
const SEEN_OFTEN: f32 = 0.3;
/// Mip-Splatting's floor (Yu et al. 2024) on a splat's variance, in pixels² of the nearest photo.
pub const VARIANCE_FLOOR: f32 = 0.2;
/// Splitting a speck adds little, so the absolute gradient is weighted by min(size in pixels,
/// `AMPLE_SIZE`) to this power.
const SIZE_POWER: f32 = 0.4;
const AMPLE_SIZE: f32 = 8.0;

uniforms! {
    /// One step's learning rates and bias corrections.
    Update {
        /// Along each of a splat's axes, this is multiplied by the root of the axis's length.
        position: f32,
        opacity: f32,
        scale: f32,
        rotation: f32,
        colour: f32,
        /// For degrees 1 to 3.
        harmonics: Triple,
        /// Taken off the opacity logit of a splat at the camera, falling to none at `near_range`.
        near_decay: f32,
        near_range: f32,
        /// The opacity's learning rate is multiplied by (visibility / `SEEN_OFTEN`) to this power,
        /// up to 1.
        visibility_power: f32,
        largest_log_scale: f32,
        /// Added to a splat's scale floor, this gives the log of its distance from the nearest
        /// camera, in usual depths. Under one of those, its largest size is smaller in proportion.
        floor_to_depths: f32,
        /// Added to a splat's scale floor, this gives the log of its surroundings' size, in scene
        /// sizes.
        log_local_size: f32,
        /// Splats that lie further out are far background, and have no largest size.
        horizon: f32,
        variance_floor: f32,
        first_correction: f32,
        second_correction: f32,
        /// Seeds the stochastic rounding.
        salt: u32,
        /// Whether to accumulate the absolute gradients, for densification.
        scores: u32,
    }
}

impl Update {
    pub fn at_step(step: usize) -> Self {
        let correction = |beta: f32| (1.0 / (1.0 - f64::from(beta).powf(step as f64 + 1.0))) as f32;
        Self {
            largest_log_scale: f32::MAX,
            log_local_size: 1e3,
            floor_to_depths: 1e3,
            horizon: f32::MAX,
            variance_floor: VARIANCE_FLOOR,
            first_correction: correction(BETA_1),
            second_correction: correction(BETA_2),
            ..Self::default()
        }
    }
}

#[cube]
impl Update {
    fn colour_rates(&self, #[comptime] column: usize) -> Vec4 {
        let (first, second, third) = (self.harmonics.x, self.harmonics.y, self.harmonics.z);
        if comptime!(column == 0) {
            vec4(self.colour, first, first, first)
        } else if comptime!(column == 1) {
            Vec4::new(second)
        } else if comptime!(column == 2) {
            vec4(second, third, third, third)
        } else {
            Vec4::new(third)
        }
    }
}

/// Advances four pairs of moments, and returns the direction of the step: m̂ / (√v̂ + ε)
/// (Kingma and Ba 2015, Adam).
#[cube]
fn advance(packed: UVec4, gradient: Vec4, update: &Update, noise: u32) -> (UVec4, Vec4) {
    let (high, half) = (UVec4::new(0xffff_0000u32), UVec4::new(16));
    let first = Vec4::reinterpret(packed & high).times(BETA_1) + gradient.times(1.0 - BETA_1);
    let second =
        Vec4::reinterpret(packed << half).times(BETA_2) + (gradient * gradient).times(1.0 - BETA_2);
    // A second moment moves by less than its last bit, so it is rounded at random.
    let rounded_first = (UVec4::reinterpret(first) + UVec4::new(0x8000)) & high;
    let rounded_second = (UVec4::reinterpret(second) + UVec4::new(noise)) >> half;
    (rounded_first | rounded_second, first.times(update.first_correction) / spread(second, update))
}

#[cube]
fn spread(second: Vec4, update: &Update) -> Vec4 {
    second.times(update.second_correction).sqrt() + Vec4::new(EPSILON)
}

/// Steps one channel's harmonics, and returns its new second moment.
#[cube]
fn step_channel(
    table: &mut [UVec4],
    cells: &Array<UVec4>,
    splat: usize,
    shading: &mut Shading,
    upstream: f32,
    moment: f32,
    update: &Update,
    #[comptime] is_compact: bool,
) -> f32 {
    let mut channel = unpack_channel(cells, is_compact);
    let gradient = shading.backward(&channel, upstream);
    let moment = moment + gradient * gradient * (SH_DC * SH_DC * (1.0 - BETA_2));
    let slope = gradient / spread(Vec4::new(moment), update).x();
    #[unroll]
    for column in 0..COLOUR_COLUMNS {
        let rates = update.colour_rates(column);
        channel[column] -= rates * shading.basis[column].times(slope);
    }
    let noise = ((hash(splat as u32 ^ update.salt) & 255) as f32 - 127.5) * (1.0f32 / 256.0);
    store_channel(table, splat, &channel, noise, is_compact);
    moment
}

/// The gradient of a splat's geometry, by the cells that hold it.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
struct GeometryGradient {
    /// With respect to the position along the splat's own axes, and to the opacity logit.
    placement: Vec4,
    size: Vec4,
    rotation: Vec4,
}

/// What holds a splat back, apart from the loss.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
struct Regularisers {
    /// Taken off the opacity logit.
    near_decay: f32,
    /// Multiplies the opacity's rate.
    opacity_rate: f32,
    scale_floor: f32,
    keeps_floor: bool,
}

/// A thread owns a splat, and takes it through [`backpropagate`], [`regularise`] and [`descend`].
#[cube(launch, create_dummy_kernel)]
pub fn adam(
    geometry: &mut [Vec4],
    red: &mut [UVec4],
    green: &mut [UVec4],
    blue: &mut [UVec4],
    moments: &mut [UVec4],
    absolute_gradients: &mut [Vec4],
    sums: &mut [UVec4],
    grad_geometry: &[Vec4],
    camera: CameraUniforms,
    update: Update,
    len: usize,
    #[comptime] adds_geometry: bool,
    #[comptime] is_compact: bool,
) {
    let (splat, peak) = (ABSOLUTE_POS, peak_of(&*sums));
    if peak == VOID {
        terminate!();
    }
    if splat < len {
        let gaussian = Gaussian::load(&*geometry, splat);
        let mut packed = Array::<UVec4>::new(MOMENT_COLUMNS);
        #[unroll]
        for column in 0..MOMENT_COLUMNS {
            packed[column] = moments[cell(splat, column, MOMENT_COLUMNS)];
        }
        let upstream = Sums::take(sums, splat);
        let unpacked = Vec4::reinterpret(packed[GEOMETRY_COLUMNS]);
        let seen_before = unpacked.w() + SEEN_AT_FIRST;
        let seen = seen_before + SEEN_RATE * (f32::cast_from(upstream.is_touched()) - seen_before);

        let back = backpropagate(
            &gaussian,
            red,
            green,
            blue,
            splat,
            &upstream,
            peak,
            unpacked.xyz(),
            &camera,
            &update,
            is_compact,
        );
        let regularisers =
            regularise(&gaussian, absolute_gradients, splat, &back, seen, &camera, &update);
        moments[cell(splat, GEOMETRY_COLUMNS, MOMENT_COLUMNS)] =
            UVec4::reinterpret(extend(back.colour_moments, seen - SEEN_AT_FIRST));
        let mut gradient = back.gradient;
        if adds_geometry {
            let grad = Gaussian::load(grad_geometry, splat);
            let along_axes = gaussian.frame().apply_transposed(grad.position);
            gradient.placement += extend(along_axes, grad.opacity_logit);
            gradient.size += extend(grad.log_scale, 0.0);
            gradient.rotation += grad.rotation;
        }
        descend(&gaussian, &packed, moments, splat, &gradient, &regularisers, &update)
            .store(geometry, splat);
    }
}

#[derive(CubeType)]
struct Backpropagated {
    gradient: GeometryGradient,
    is_touched: bool,
    /// Σ|∂L/∂centre| over the pixels (Ye et al. 2024, AbsGS).
    absolute_gradient: f32,
    colour_moments: Vec3,
}

/// Carries the gradient back through projection, and spends the colours' part at once. Colours,
/// two thirds of the bytes, have no momentum and so are touched only when the splat was seen; and
/// as every degree of harmonics has the same mean square, one second moment serves a channel.
#[cube]
#[allow(clippy::too_many_arguments, reason = "each table is a binding of its own")]
fn backpropagate(
    gaussian: &Gaussian,
    red: &mut [UVec4],
    green: &mut [UVec4],
    blue: &mut [UVec4],
    splat: usize,
    sums: &Sums,
    peak: u32,
    colour_moments: Vec3,
    camera: &CameraUniforms,
    update: &Update,
    #[comptime] is_compact: bool,
) -> Backpropagated {
    let mut colour_moments = colour_moments.times(BETA_2);
    let mut placement = Vec4::new(0.0);
    let mut size = Vec4::new(0.0);
    let mut rotation = Vec4::new(0.0);
    // Positions step in the splat's own frame, so that a flat splat slides along its surface.
    let frame = gaussian.frame();
    let mut absolute_gradient = 0.0f32;
    if sums.is_touched() {
        let (reds, greens, blues) = (
            fetch_channel(&*red, splat, is_compact),
            fetch_channel(&*green, splat, is_compact),
            fetch_channel(&*blue, splat, is_compact),
        );
        let it = Footprint::of(gaussian, camera);
        let upstream = sums.gradient(it.opacity, it.shape, camera.x.size * camera.y.size, peak);
        let (grad, before) = (upstream.colour, colour_moments);
        let mut shading = Shading::new(&it, camera);
        colour_moments = vec3(
            step_channel(red, &reds, splat, &mut shading, grad.x(), before.x(), update, is_compact),
            step_channel(
                green,
                &greens,
                splat,
                &mut shading,
                grad.y(),
                before.y(),
                update,
                is_compact,
            ),
            step_channel(
                blue,
                &blues,
                splat,
                &mut shading,
                grad.z(),
                before.z(),
                update,
                is_compact,
            ),
        );
        let grad = project_backward(gaussian, &it, &shading, camera, &upstream);
        absolute_gradient = upstream.spare.magnitude();
        placement = extend(frame.apply_transposed(grad.position), grad.opacity_logit);
        size = extend(grad.log_scale, 0.0);
        rotation = grad.rotation;
    }
    Backpropagated {
        gradient: GeometryGradient { placement, size, rotation },
        is_touched: sums.is_touched(),
        absolute_gradient,
        colour_moments,
    }
}

/// Computes the regularisers against floaters and aliasing, and accumulates the absolute gradient.
#[cube]
fn regularise(
    gaussian: &Gaussian,
    absolute_gradients: &mut [Vec4],
    splat: usize,
    back: &Backpropagated,
    seen: f32,
    camera: &CameraUniforms,
    update: &Update,
) -> Regularisers {
    let mut near_decay = 0.0f32;
    let mut scale_floor = gaussian.scale_floor;
    if back.is_touched {
        let distance = (gaussian.position - camera.position.get()).magnitude();
        near_decay = update.near_decay * (1.0f32 - distance / update.near_range).max(0.0);
        let pixel = distance / camera.x.focal;
        scale_floor = scale_floor.min(0.5 * (update.variance_floor * pixel * pixel).ln());
        if update.scores != 0 {
            let lengths = gaussian.log_scale.exp();
            let pixels = lengths.x().max(lengths.y()).max(lengths.z()) / pixel;
            let weight = (pixels.min(AMPLE_SIZE).ln() * SIZE_POWER).exp();
            absolute_gradients[splat] += vec4(weight * back.absolute_gradient, 1.0, 0.0, 0.0);
        }
    }
    // Adam takes its longest steps on the splats that fewest photos see, and those are how
    // floaters begin.
    let opacity_rate = (((seen + 3e-4) / SEEN_OFTEN).min(1.0).ln() * update.visibility_power).exp();
    let keeps_floor = camera.antialias != 0 && back.is_touched;
    Regularisers { near_decay, opacity_rate, scale_floor, keeps_floor }
}

/// Adam's step on the geometry, which it takes whether or not the splat was seen.
#[cube]
fn descend(
    gaussian: &Gaussian,
    packed: &Array<UVec4>,
    moments: &mut [UVec4],
    splat: usize,
    gradient: &GeometryGradient,
    regularisers: &Regularisers,
    update: &Update,
) -> Gaussian {
    let noise = hash(splat as u32 ^ update.salt) >> 16;
    let (placement_moments, placement) = advance(packed[0], gradient.placement, update, noise);
    let (size_moments, size) = advance(packed[1], gradient.size, update, noise);
    let (rotation_moments, rotation) = advance(packed[2], gradient.rotation, update, noise);
    moments[cell(splat, 0, MOMENT_COLUMNS)] = placement_moments;
    moments[cell(splat, 1, MOMENT_COLUMNS)] = size_moments;
    moments[cell(splat, 2, MOMENT_COLUMNS)] = rotation_moments;

    let mut log_scale = gaussian.log_scale - size.xyz().times(update.scale);
    if gaussian.position.magnitude() < update.horizon {
        let largest =
            update.largest_log_scale + (regularisers.scale_floor + update.floor_to_depths).min(0.0);
        log_scale = log_scale.min(Vec3::new(largest));
    }
    if regularisers.keeps_floor {
        log_scale = log_scale.max(Vec3::new(regularisers.scale_floor));
    }
    let log_local_size = (regularisers.scale_floor + update.log_local_size).min(0.0);
    let strides =
        (gaussian.log_scale + Vec3::new(log_local_size)).times(0.5).exp().times(update.position);
    Gaussian {
        position: gaussian.position - gaussian.frame().apply(placement.xyz() * strides),
        opacity_logit: gaussian.opacity_logit
            - placement.w() * update.opacity * regularisers.opacity_rate
            - regularisers.near_decay,
        log_scale,
        scale_floor: regularisers.scale_floor,
        rotation: gaussian.rotation - rotation.times(update.rotation),
    }
}
