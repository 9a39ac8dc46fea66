mod dialects;

use std::path::Path;

use glam::{DVec3, Quat, Vec3};
use proptest::prelude::*;

use super::{Format, Splat, Splats, WriteOptions};
use crate::core::Random;
use crate::render::reference::random_splats;
use crate::testing::{damage, in_repository, message, put, runner};

const USUAL: u32 = super::SPZ_VERSION;

fn write(splats: &Splats, path: &std::path::Path, spz_version: u32) -> anyhow::Result<Vec<String>> {
    splats.write(path, WriteOptions { spz_version, reporter: &Default::default() })
}

fn model(count: usize, degree: usize) -> Splats {
    let mut splats = Splats { rows: random_splats(count, 1), sh_degree: 3, ..Splats::default() };
    splats.limit_degree(degree);
    splats
}

fn through(splats: &Splats, name: &str, spz_version: u32) -> anyhow::Result<Splats> {
    let folder = tempfile::tempdir()?;
    write(splats, &folder.path().join(name), spz_version)?;
    Ok(Splats::read(&folder.path().join(name))?.0)
}

const FORMATS: [(&str, u32); 7] = [
    ("a.ply", USUAL),
    ("a.compressed.ply", USUAL),
    ("a.spz", 3),
    ("a.spz", USUAL),
    ("a.sog", USUAL),
    ("a.splat", USUAL),
    ("a.glb", USUAL),
];

/// The same splats, in any order, to the precision of the compact formats.
fn assert_alike(got: &Splats, expected: &Splats, name: &str) {
    assert_eq!(got.rows.len(), expected.rows.len(), "{name}");
    for splat in &expected.rows {
        let gap = |other: &&Splat| Vec3::from(other.position).distance(splat.position.into());
        let copy = got.rows.iter().min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap();
        let [a, b] = [splat, copy].map(|it| {
            let [w, x, y, z] = it.rotation;
            Quat::from_xyzw(x, y, z, w).normalize()
        });
        // Mirroring may reverse an axis, which leaves the Gaussian as it is.
        let is_parallel = |axis: Vec3| (a * axis).dot(b * axis).abs() > 0.996;
        let close =
            |a: &[f32], b: &[f32], within| a.iter().zip(b).all(|(a, b)| (a - b).abs() <= within);
        let shown = |it: &Splat| it.base_colour().map(|value| value.clamp(0.0, 1.0));
        let higher =
            (0..3).all(|it| close(&splat.sh[it][1..=got.higher_terms()], &copy.sh[it][1..], 0.07));
        assert!(
            gap(&copy) < 0.01
                && Vec3::AXES.into_iter().all(is_parallel)
                && close(&splat.log_scale, &copy.log_scale, 0.04)
                && close(&shown(splat), &shown(copy), 0.01)
                && (splat.alpha() - copy.alpha()).abs() < 0.005
                && higher,
            "{name}: {splat:?} became {copy:?}"
        );
    }
}

#[test]
fn a_ply_gives_back_exactly_what_was_written() {
    let cases = (0..70usize, 0..=3usize, any::<bool>(), any::<[i32; 3]>());
    let outcome = runner(40).run(&cases, |(count, degree, antialiased, origin)| {
        let origin = glam::IVec3::from(origin).as_dvec3() / 7.0;
        let splats = Splats { antialiased, origin, up: Some(DVec3::Z), ..model(count, degree) };
        prop_assert_eq!(through(&splats, "a.ply", USUAL).unwrap(), splats);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_ply_has_the_standard_62_floats() {
    let (splats, folder) = (model(1, 3), tempfile::tempdir().unwrap());
    splats.save(folder.path().join("a.ply")).unwrap();
    let bytes = std::fs::read(folder.path().join("a.ply")).unwrap();
    let (header, row) = bytes.split_at(bytes.len() - 62 * 4);
    let (row, splat): (Vec<f32>, _) = (bytemuck::pod_collect_to_vec(row), splats.rows[0]);
    assert!(header.ends_with(b"property float rot_3\nend_header\n"));
    assert_eq!(
        [row[0], row[3], row[7], row[9], row[24]],
        [splat.position[0], 0.0, splat.sh[1][0], splat.sh[0][1], splat.sh[1][1]]
    );
    assert_eq!([row[54], row[55], row[58]], [splat.opacity, splat.log_scale[0], splat.rotation[0]]);
}

#[test]
fn every_format_keeps_the_splats() {
    for (name, spz_version) in FORMATS {
        for (count, degree) in [(1, 0), (300, 3), (40, 1)] {
            let splats = Splats { antialiased: true, ..model(count, degree) };
            let read = through(&splats, name, spz_version).unwrap();
            assert_alike(&read, &splats, name);
            let expected = if name == "a.splat" { (0, false) } else { (degree, true) };
            assert_eq!((read.sh_degree, read.antialiased), expected, "{name}");
        }
    }
}

#[test]
fn reads_what_other_programs_wrote() {
    let read = |name: &str| Splats::read(&in_repository("tests/data/splats").join(name)).unwrap().0;
    for name in [
        "theirs.compressed.ply",
        "theirs-v3.spz",
        "theirs-v4.spz",
        "theirs-v2.sog",
        "theirs-v3.sog",
        "adobe-lbu.spz",
        "adobe-rfu.spz",
    ] {
        assert_eq!(read(name).sh_degree, 3);
        assert_alike(&read(name), &read("original.ply"), name);
    }
}

#[test]
fn a_model_that_a_format_cannot_hold_is_refused() {
    let survey = Splats { origin: DVec3::new(465_000.0, 5_430_000.0, 310.0), ..model(50, 0) };
    for name in ["a.spz", "a.sog", "a.splat"] {
        assert!(message(through(&survey, name, USUAL)).contains("--recentre"), "{name}");
    }
    assert_eq!(through(&survey, "a.compressed.ply", USUAL).unwrap().origin, survey.origin);
    let mut glaring = model(50, 1);
    glaring.rows.iter_mut().for_each(|splat| splat.sh[0][2] = 1.5);
    assert!(message(through(&glaring, "a.spz", USUAL)).contains("beyond the format's range"));
}

#[test]
fn a_palette_finds_clusters() {
    let centre =
        |index: usize| std::array::from_fn(|term| ((index % 7 * 13 + term) % 5 + index % 7) as f32);
    let points: Vec<_> = (0..3000).map(|index| (centre(index), 1.0)).collect();
    let (palette, labels) =
        super::palette::cluster(points.len(), |it| points[it], 400, &Default::default()).unwrap();
    assert!(palette.len() <= 400);
    assert!(points.iter().zip(labels).all(|(point, label)| palette[label as usize] == point.0));
}

/// The first palette takes one level of the tree, the second two and the third three.
#[test]
fn a_palette_is_spent_on_the_heavy_points() {
    const COUNT: usize = 60_000;
    let point = |index: usize| {
        let (mut random, is_heavy) = (Random::new(&[index as u64]), index.is_multiple_of(4));
        let mut harmonics = [0.0; 48];
        harmonics[..2].fill_with(|| random.between(0.0, 1.0) as f32);
        harmonics[2] = f32::from(is_heavy);
        (harmonics, if is_heavy { 1.0 } else { 1e-4 })
    };
    for size in [100, 2000, 20_000] {
        let (palette, labels) =
            super::palette::cluster(COUNT, point, size, &Default::default()).unwrap();
        assert!(palette.len() <= size && labels.len() == COUNT);
        let error = |index: usize| -> f32 {
            let pairs = point(index).0.into_iter().zip(palette[labels[index] as usize]);
            pairs.map(|(value, centre)| (value - centre).powi(2)).sum()
        };
        let mean = (0..COUNT).step_by(4).map(error).sum::<f32>() / (COUNT / 4) as f32;
        // All the centres, as a grid over the heavy points' square, would leave this.
        let grid = 1.0 / (6.0 * size as f32);
        assert!(mean < 1.5 * grid, "{size} centres leave {mean}, and a grid {grid}");
    }
}

/// One splat, with its properties backwards and of mixed types, between two other elements.
fn unusual_ply(encoding: &str) -> Vec<u8> {
    let properties = [
        ("short", "rot_3", -4.0),
        ("char", "rot_2", -3.0),
        ("uchar", "rot_1", 2.0),
        ("int", "rot_0", 1.0),
        ("float", "scale_1", -2.5),
        ("float", "scale_0", -1.5),
        ("float32", "opacity", f64::INFINITY),
        ("ushort", "f_dc_2", 3.0),
        ("uint", "f_dc_1", 2.0),
        ("float", "f_dc_0", 0.25),
        ("double", "z", 310.5),
        ("double", "y", 5_430_000.125),
        ("float64", "x", 465_000.001),
    ];
    let mut header =
        format!("ply\r\nformat {encoding} 1.0\r\ncomment Vertical axis: Z\r\n").into_bytes();
    header.extend(b"comment G\xe9n\xe9r\xe9\r\nelement face 1\r\nproperty list uchar uchar corners\r\nelement vertex 1\r\n");
    let mut body = if encoding == "ascii" { b"2 7 8\r\n".to_vec() } else { vec![2, 7, 8] };
    for (kind, name, value) in properties {
        header.extend(format!("property {kind} {name}\r\n").bytes());
        let mut bytes = match kind {
            "char" | "uchar" => (value as i8).to_le_bytes().to_vec(),
            "short" | "ushort" => (value as i16).to_le_bytes().to_vec(),
            "int" | "uint" => (value as i32).to_le_bytes().to_vec(),
            "float" | "float32" => (value as f32).to_le_bytes().to_vec(),
            _ => value.to_le_bytes().to_vec(),
        };
        match encoding {
            "ascii" => bytes = format!("{value} ").into(),
            "binary_big_endian" => bytes.reverse(),
            _ => {}
        }
        body.extend(bytes);
    }
    header.extend(b"element camera 0\r\nproperty float fov\r\nend_header\r\n");
    [header, body].concat()
}

#[test]
fn reads_any_order_type_and_encoding() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("odd.PLY");
    for encoding in ["ascii", "binary_big_endian", "binary_little_endian"] {
        put(&path, unusual_ply(encoding));
        let (splats, dropped) = Splats::read(&path).unwrap();
        let splat = splats.rows[0];
        assert!(
            splats.sample_positions()[0]
                .abs_diff_eq(DVec3::new(465_000.001, 5_430_000.125, 310.5), 1e-6)
        );
        assert_eq!((splat.rotation, splat.log_scale), ([1.0, 2.0, -3.0, -4.0], [-1.5, -2.5, -8.5]));
        assert_eq!((splat.sh.map(|it| it[0]), splat.alpha()), ([0.25, 2.0, 3.0], 1.0));
        assert_eq!((dropped, splats.up), (0, Some(DVec3::Z)));
        damage(&path, "odd.PLY", || Splats::read(&path).map(drop));
    }
}

#[test]
fn rows_that_are_not_finite_are_dropped_and_counted() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut splats) = (folder.path().join("a.ply"), model(5, 3));
    (splats.rows[1].sh[2][15], splats.rows[3].position[0]) = (f32::NAN, f32::INFINITY);
    write(&splats, &path, USUAL).unwrap();
    let (read, dropped) = Splats::read(&path).unwrap();
    assert_eq!((read.rows, dropped), ([0, 2, 4].map(|row| splats.rows[row]).to_vec(), 2));
}

#[test]
fn wrong_files_are_refused_by_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.ply");
    let vertices = |count: u64, property| {
        format!(
            "ply\nformat binary_little_endian 1.0\nelement vertex {count}\nproperty float {property}\nend_header\n1234"
        )
    };
    for (contents, cause) in [
        (String::new(), "not a PLY"),
        (vertices(1, "x"), "points or a mesh"),
        (vertices(1 << 40, "opacity"), "ends too soon"),
        (vertices(1, "opacity"), "no property \"x\""),
    ] {
        put(&path, contents);
        assert!(message(Splats::read(&path)).contains(cause), "{cause}");
    }
    assert!(message(Format::of(Path::new("a.obj"))).contains("a.obj"));
}

#[test]
fn damaged_files_never_panic() {
    let folder = tempfile::tempdir().unwrap();
    for (name, spz_version) in FORMATS {
        let path = folder.path().join(name);
        write(&model(9, 1), &path, spz_version).unwrap();
        damage(&path, name, || Splats::read(&path).map(drop));
    }
    // The zip's checksums keep most damage from a SOG's members, so they are also tried unpacked.
    let unpacked = folder.path().join("unpacked");
    let mut archive =
        zip::ZipArchive::new(std::fs::File::open(folder.path().join("a.sog")).unwrap()).unwrap();
    archive.extract(&unpacked).unwrap();
    for member in ["meta.json", "shN_labels.webp"] {
        damage(&unpacked.join(member), "unpacked", || Splats::read(&unpacked).map(drop));
    }
}

#[test]
fn a_streamed_sog_keeps_the_splats_and_its_index_is_not_trusted() {
    let splats = Splats { antialiased: true, ..model(300, 2) };
    let read = through(&splats, "lod-meta.json", USUAL).unwrap();
    assert_alike(&read, &splats, "lod-meta.json");
    assert_eq!((read.sh_degree, read.antialiased), (2, true));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lod-meta.json");
    model(9, 1).save(&path).unwrap();
    damage(&path, "lod-meta.json", || Splats::read(&path).map(drop));
    put(&path, std::fs::read_to_string(&path).unwrap().replace("0_0/", "../0_0/"));
    assert!(message(Splats::read(&path)).contains("outside its folder"));
}

#[test]
fn a_sparse_far_field_costs_a_subject_no_precision_and_keeps_its_directions() {
    let mut splats = model(1000, 0);
    for splat in &mut splats.rows[700..] {
        splat.position = (3000.0 * Vec3::from(splat.position).normalize()).into();
        splat.log_scale = [4.0; 3];
    }
    for name in ["a.compressed.ply", "a.spz", "a.sog"] {
        let read = through(&splats, name, USUAL).unwrap();
        let (far, near): (Vec<_>, Vec<_>) =
            read.rows.iter().partition(|it| Vec3::from(it.position).length() > 1000.0);
        let subject = Splats { rows: splats.rows[..700].to_vec(), ..splats.clone() };
        assert_alike(&Splats { rows: near, ..read.clone() }, &subject, name);
        assert_eq!(far.len(), 300, "{name}");
        for splat in far {
            let (direction, distance) = Vec3::from(splat.position).normalize_and_length();
            let gap = |it: &Splat| Vec3::from(it.position).normalize().distance(direction);
            assert!(splats.rows[700..].iter().any(|it| gap(it) < 0.003), "{name}");
            assert!((splat.log_scale[0] - 4.0 - (distance / 3000.0).ln()).abs() < 0.06, "{name}");
        }
    }
}
