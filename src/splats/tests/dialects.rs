//! What other programs make of the formats, and models that strain them.

use serde_json::json;

use super::*;
use crate::core::Random;

const BASICS: &str = "x 1,y 2,z 3,rot_0 1,rot_1 0,rot_2 0,rot_3 0,scale_0 0,scale_1 0";

/// One splat, from its properties' names and values.
fn ply(comments: &str, properties: &str) -> anyhow::Result<Splats> {
    let (names, values): (Vec<_>, Vec<_>) =
        properties.split(',').map(|it| it.rsplit_once(' ').unwrap()).unzip();
    let kind =
        |name: &&str| if ["red", "green", "blue"].contains(name) { "uchar" } else { "float" };
    let header: String =
        names.iter().map(|name| format!("property {} {name}\n", kind(name))).collect();
    let folder = tempfile::tempdir()?;
    let text = format!(
        "ply\nformat ascii 1.0\n{comments}element vertex 1\n{header}end_header\n{}\n",
        values.join(" ")
    );
    put(&folder.path().join("a.ply"), text);
    Ok(Splats::read(&folder.path().join("a.ply"))?.0)
}

#[test]
fn properties_are_known_under_other_programs_names() {
    let plain = format!(
        "{BASICS},scale_2 -1,opacity 0,f_dc_0 1.7724539,f_dc_1 -1.7724539,f_dc_2 -1.0634723"
    );
    for properties in [
        plain
            .replace(",rot", ",scalar_rot")
            .replace(",scale", ",scalar_scale")
            .replace(",f_", ",scalar_f_")
            + ",red 0,green 0,blue 0",
        plain
            .replace("scale_2", "scale[2]")
            .replace("y 2", "y 2,Light (PCV) 5,Light [PCV] 6,2nd 7"),
        format!("{BASICS},scale_2 -1,opacity_linear 0.5,red 255,green 0,blue 51"),
    ] {
        assert_alike(&ply("", &properties).unwrap(), &ply("", &plain).unwrap(), &properties);
    }
}

#[test]
fn the_last_tag_says_whether_splats_are_antialiased() {
    for (comments, expected) in [
        ("comment postshot.anti_aliasing=1\n", true),
        ("comment antialiased 1\n", true),
        ("comment SplatRenderMode: mip\ncomment postshot.anti_aliasing=0\n", false),
    ] {
        let splats = ply(comments, &format!("{BASICS},opacity 0,red 0,green 0,blue 0")).unwrap();
        assert_eq!(splats.antialiased, expected, "{comments}");
    }
}

#[test]
fn mip_splattings_filter_is_folded_in() {
    let splat =
        ply("", &format!("{BASICS},scale_2 0,opacity 0,red 0,green 0,blue 0,filter_3D 0.75"))
            .unwrap()
            .rows[0];
    assert!((splat.log_scale[2].exp() - 1.25).abs() < 1e-6 && (splat.alpha() - 0.256).abs() < 1e-6);
}

#[test]
fn surfels_keep_their_other_sizes_in_every_format() {
    for flat in ["-1e10", "-inf"] {
        let splats =
            ply("", &format!("{BASICS},scale_2 {flat},opacity 0,red 0,green 0,blue 0")).unwrap();
        assert_eq!(splats.rows[0].log_scale, [0.0, 0.0, -6.0]);
    }
    let mut splats = model(300, 0);
    splats.rows.iter_mut().step_by(3).for_each(|splat| splat.log_scale[0] = -1e10);
    for name in ["a.sog", "a.compressed.ply"] {
        let [mut got, mut expected] = [through(&splats, name, USUAL).unwrap(), splats.clone()];
        for splat in got.rows.iter_mut().chain(&mut expected.rows) {
            splat.log_scale[0] = splat.log_scale[0].max(-9.0);
        }
        assert_alike(&got, &expected, name);
    }
}

#[test]
fn a_broad_low_model_keeps_its_positions_as_a_compressed_ply() {
    let (mut random, mut splats) = (Random::new(&[1]), model(1, 0));
    let place = |index: u32| {
        let height = random.between(0.0, 0.5) as f32;
        Splat { position: [(index % 200) as f32, height, (index / 200) as f32], ..splats.rows[0] }
    };
    splats.rows = (0..40_000).map(place).collect();
    let misses = through(&splats, "a.compressed.ply", USUAL).unwrap().rows.into_iter().map(|it| {
        let level = Vec3::from(it.position).with_y(0.0);
        level.distance(level.round())
    });
    let worst = misses.fold(0.0, f32::max);
    assert!(worst < 0.01, "{worst}");
}

#[test]
fn an_spz_names_its_axes_and_no_zeroed_block_passes_unseen() {
    let (folder, splats) = (tempfile::tempdir().unwrap(), model(300, 1));
    let mut turned = splats.clone();
    turned.rotate(glam::DQuat::from_rotation_x(std::f64::consts::PI));
    let path = folder.path().join("a.spz");
    write(&splats, &path, USUAL).unwrap();
    let mut unnamed = std::fs::read(&path).unwrap();
    // The flag that says that there are extensions.
    unnamed[14] = 0;
    put(&path, unnamed);
    assert_alike(&Splats::read(&path).unwrap().0, &turned, "y is up for a reader that skips them");
    for spz_version in [3, 4] {
        write(&splats, &path, spz_version).unwrap();
        assert!(!Splats::read(&path).unwrap().0.has_assumed_axes);
        let whole = std::fs::read(&path).unwrap();
        for start in (0..whole.len() - 64).step_by(64) {
            let mut bytes = whole.clone();
            bytes[start..start + 64].fill(0);
            put(&path, bytes);
            assert!(Splats::read(&path).is_err(), "version {spz_version}, at {start}");
        }
    }
}

#[test]
fn an_error_quotes_little_of_a_long_line() {
    let said = message(ply(
        "",
        &format!("{BASICS},opacity 0,red 0,green 0,blue {}", "\0".repeat(1 << 20)),
    ));
    assert!(said.len() < 400 && said.contains("row 1"), "{}", said.len());
    assert!(message(ply(&format!("{}\n", "x".repeat(1 << 19)), BASICS)).len() < 400);
}

#[test]
fn sog_version_1_has_ranges_and_a_logit() {
    let folder = tempfile::tempdir().unwrap();
    let picture = |name: &str, width: u32, pixel: [u8; 4]| {
        let name = format!("{name}.webp");
        crate::core::io::write_image(
            &folder.path().join(&name),
            image::RgbaImage::from_pixel(width, 1, pixel.into()),
        )
        .unwrap();
        name
    };
    let meta = json!({
        "means": {"shape": [2, 3], "mins": [-1, 0, 0], "maxs": [0, 2, 0], "files": [picture("means_l", 2, [0, 255, 0, 255]), picture("means_u", 2, [0, 255, 0, 255])]},
        "scales": {"mins": [-5, -4, -3], "maxs": [0, 1, 2], "files": [picture("scales", 2, [0, 51, 255, 255])]},
        "quats": {"files": [picture("quats", 2, [128, 128, 128, 253])]},
        "sh0": {"mins": [0, 0, 0, -5], "maxs": [5, 5, 5, 5], "files": [picture("sh0", 2, [0, 51, 102, 204])]},
        "shN": {"mins": -1, "maxs": 4, "files": [picture("centroids", 192, [0, 51, 102, 255]), picture("labels", 2, [9, 0, 0, 255])]},
    });
    put(&folder.path().join("meta.json"), meta.to_string());
    let splats = Splats::read(folder.path()).unwrap().0;
    let Splat { position, opacity, log_scale, rotation, sh } = splats.rows[1];
    assert_eq!(
        (splats.len(), splats.sh_degree, opacity, log_scale),
        (2, 1, 3.0, [-5.0, -3.0, 2.0])
    );
    assert_eq!(sh.map(|it| [it[0], it[3]]), [[0.0, -1.0], [1.0, 0.0], [2.0, 1.0]]);
    assert!(
        Vec3::from(position).abs_diff_eq(Vec3::new(-1.718, 6.389, 0.0), 1e-3)
            && rotation[1] > 0.999
    );
}
