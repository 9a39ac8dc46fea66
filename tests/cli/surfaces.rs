use std::fmt::Write;

use gausplat::{Camera, Splats};
use glam::{DAffine3, DQuat, DVec2, DVec3};
use tiff::decoder::{Decoder, DecodingResult};

use super::stage::{level_disc, random};
use super::*;

fn ground(x: f32, y: f32) -> f32 {
    2.5 * (0.15 * x).sin() * (0.12 * y + 1.0).cos()
}

/// Four for control, and three to check by.
const MARKERS: [[f32; 2]; 7] = [
    [-12.0, -12.0],
    [12.0, -12.0],
    [12.0, 12.0],
    [-12.0, 12.0],
    [0.0, 2.0],
    [9.0, -3.0],
    [-7.0, 8.0],
];

fn hills() -> Splats {
    let mut random = random();
    let disc = |cell: usize| {
        let [x, y] = [cell % 120, cell / 120].map(|it| 0.5 * it as f32 - 30.0);
        let is_marked = MARKERS.iter().any(|it| (it[0] - x).hypot(it[1] - y) < 1.1);
        let grey = 0.2 + 0.6 * random();
        level_disc(
            [x, y, ground(x, y)],
            0.28,
            if is_marked { [1.0, 0.0, 0.0] } else { [0.6 * grey, grey, 0.7 * grey] },
        )
    };
    Splats::from((0..120 * 120).map(disc).collect::<Vec<_>>())
}

#[test]
fn control_points_put_a_map_with_poor_gps_in_its_place() {
    let desk = Desk::new();
    let camera = |index: u32| {
        let [x, y] = [index % 4, index / 4].map(|it| 9.0 * f64::from(it) - 13.5);
        Camera::looking_at([x, y, 30.0], [0.6 * x, 0.6 * y, 0.0], [0.0, 1.0, 0.0], [112, 112], 0.9)
    };
    let cameras: Vec<_> = (0..16).map(camera).collect();
    // What fitting poses to GPS that is out by some metres leaves.
    let tilt = DQuat::from_scaled_axis(DVec3::new(0.04, -0.03, 0.05));
    let frame = DAffine3::from_scale_rotation_translation(
        DVec3::splat(1.04),
        tilt,
        DVec3::new(3.0, -2.0, 5.0),
    );
    desk.photograph("site", &hills(), &cameras, frame);
    let geo = r#"{"format": 1, "origin": {"latitude": 45, "longitude": 9, "altitude": 100}}"#;
    desk.write("site/sparse/0/gausplat-geo.json", geo);
    let zero = DVec3::new(500_000.0, 4_982_950.4, 100.0);
    let markers = MARKERS.map(|[x, y]| DVec3::from([x, y, ground(x, y)].map(f64::from)));
    let mut list = "EPSG:32632\n".to_owned();
    for (number, marker) in markers.iter().enumerate() {
        for (index, camera) in cameras.iter().enumerate() {
            let [right, down, depth] = camera
                .axes()
                .map(|it| DVec3::from(it).dot(marker - DVec3::from(camera.position())));
            let ([fx, fy, cx, cy], DVec3 { x, y, z }) = (camera.intrinsics(), zero + marker);
            let [u, v] = [fx * right / depth + cx, fy * down / depth + cy];
            if [u, v].iter().all(|it| (0.0..112.0).contains(it)) {
                writeln!(list, "{x} {y} {z} {u:.1} {v:.1} {index:02}.png p{number}").unwrap();
            }
        }
    }
    desk.write("gcp_list.txt", list);
    desk.run("train site -o run --surface --steps 250 --max-splats 7000");

    let worst = |flags: &str| {
        let map = desk.json(&format!("ortho run/splats.ply -o map.tif --heights dsm.tif {flags}"));
        let (pixel, corner) = (map["pixel_size"].as_f64().unwrap(), map["corner"].clone());
        let corner: DVec2 = serde_json::from_value(corner).unwrap();
        let read = |name| Decoder::new(std::io::Cursor::new(desk.read(name))).unwrap().read_image();
        let (Ok(DecodingResult::U8(colours)), Ok(DecodingResult::F32(heights))) =
            (read("map.tif"), read("dsm.tif"))
        else {
            panic!("the files hold other types")
        };
        assert!(map["epsg"] == 32632 && (0.2..0.35).contains(&pixel), "{map}");
        let width = map["size"][0].as_u64().unwrap() as usize;
        let red = colours.chunks(4).enumerate().filter(|(_, it)| it[0] > 150 && it[1] < 80);
        let place = |index: usize| {
            let cell = DVec2::new((index % width) as f64 + 0.5, -((index / width) as f64) - 0.5);
            (corner + pixel * cell).extend(heights[index].into()) - zero
        };
        let red: Vec<_> = red.map(|it| place(it.0)).collect();
        let error = |marker: &DVec3| {
            let near: Vec<_> =
                red.iter().filter(|it| (*it - marker).truncate().length() < 5.0).collect();
            assert!(near.len() > 20, "a marker is missing");
            let error = (near.iter().copied().sum::<DVec3>() / near.len() as f64 - marker) / pixel;
            DVec2::new(error.truncate().length(), error.z.abs())
        };
        markers[4..].iter().map(error).fold(DVec2::ZERO, DVec2::max)
    };
    let (by_gps, controlled) = (worst(""), worst("--gcp gcp_list.txt --check p4,p5,p6"));
    println!("pixels off by GPS: {by_gps}, and with control points: {controlled}");
    assert!(by_gps.min_element() > 8.0 && controlled.x < 2.0 && controlled.y < 3.0);

    desk.run("mesh run/splats.ply -o site.obj --gcp gcp_list.txt --faces 2000 --voxel 0.6");
    let mesh = String::from_utf8(desk.read("site.obj")).unwrap();
    let vertex = |line: &str| {
        DVec3::from_slice(&line.split(' ').map(|it| it.parse().unwrap()).collect::<Vec<_>>()) - zero
    };
    let vertices = mesh.lines().filter_map(|it| it.strip_prefix("v ")).map(vertex);
    let inner: Vec<_> = vertices.filter(|it| it.truncate().abs().max_element() < 14.0).collect();
    let is_near = |it: &&DVec3| (it.z - f64::from(ground(it.x as f32, it.y as f32))).abs() < 1.0;
    let (near, all) = (inner.iter().filter(is_near).count(), inner.len());
    assert!(all > 100 && 10 * near > 9 * all, "{near} of {all} vertices are near the ground");
    assert!((1000..=2000).contains(&mesh.lines().filter(|it| it.starts_with("f ")).count()));

    desk.run("mesh run/splats.ply -o site.glb --gcp gcp_list.txt --faces 2000 --voxel 0.6");
    let glb = desk.read("site.glb");
    let document: serde_json::Value =
        serde_json::Deserializer::from_slice(&glb[20..]).into_iter().next().unwrap().unwrap();
    let rotation: DQuat = serde_json::from_value(document["nodes"][0]["rotation"].clone()).unwrap();
    let place: DVec3 = serde_json::from_value(document["nodes"][0]["translation"].clone()).unwrap();
    assert!(
        (rotation * DVec3::Z).abs_diff_eq(DVec3::Y, 1e-9) && place.distance(rotation * zero) < 50.0
    );
    for (flags, cause) in [("--pixel-size 1e-6", "too large"), ("--gcp site.obj", "site.obj")] {
        assert!(desk.fails(&format!("ortho run/splats.ply -o no.tif {flags}")).contains(cause));
    }
}

#[test]
fn passes_hold_the_depth_and_the_normal_of_a_floor_and_replace_no_other() {
    let desk = Desk::new();
    Splats::from(vec![level_disc([0.0; 3], 3.0, [0.5; 3])]).save(desk.path("floor.ply")).unwrap();
    let shot =
        "render floor.ply --up z --centre 0,0,0 --distance 3 --height 4 --size 33x25 --frames 2";
    desk.run(&format!("{shot} -o a/%02d.exr --passes colour,depth,world-normals --transparent"));
    assert_eq!(desk.list("a")[..3], ["00.depth.exr", "00.exr", "00.world-normals.exr"]);
    let middle = |name: &str| {
        let layer =
            exr::prelude::read_first_flat_layer_from_file(desk.path(name)).unwrap().layer_data;
        let channels = layer.channel_data.list.into_iter();
        channels
            .map(|it| it.sample_data.value_by_flat_index(12 * 33 + 16).to_f32())
            .collect::<Vec<_>>()
    };
    // Channels come in the order of their names.
    assert!(
        (middle("a/00.depth.exr")[0] - 5.0).abs() < 1e-3
            && middle("a/00.world-normals.exr")[0] > 0.999
    );

    desk.run(&format!("{shot} -o b"));
    let colours = desk.read("b/frame_0000.png");
    desk.run(&format!("{shot} -o b --depth"));
    desk.run(&format!("{shot} -o b --passes depth,normals --far 10"));
    let depth =
        image::open(desk.path("b/frame_0001.depth.png")).unwrap().into_luma16()[(16, 12)][0];
    assert!(depth.abs_diff(32_768) < 10 && desk.read("b/frame_0000.png") == colours);
    assert_eq!(desk.list("b").len(), 8);
}

#[test]
fn depth_maps_guide_a_run_with_few_photos_and_points() {
    let desk = Desk::new();
    let camera = |x| Camera::looking_at([x, 0.0, 30.0], [0.0; 3], [0.0, 1.0, 0.0], [48, 48], 0.9);
    desk.photograph("site", &hills(), &[-3.0, 0.0, 3.0].map(camera), DAffine3::IDENTITY);
    let points = String::from_utf8(desk.read("site/sparse/0/points3D.txt")).unwrap();
    let few: String = points.split_inclusive('\n').step_by(43).collect();
    desk.write("site/sparse/0/points3D.txt", few);
    hills().save(desk.path("truth.ply")).unwrap();
    let depths = |model: &str| {
        desk.run(&format!("render {model} --scene site --passes depth --format exr -o passes"));
        let path = desk.path("passes/01.depth.exr");
        let layer = exr::prelude::read_first_flat_layer_from_file(path).unwrap().layer_data;
        layer.channel_data.list[0].sample_data.values_as_f32().collect::<Vec<_>>()
    };
    let truth = depths("truth.ply");
    for name in desk.list("passes") {
        let map = desk.read(&format!("passes/{name}"));
        desk.write(&format!("depths/{}", name.replace(".depth", "")), map);
    }
    let error = |flags: &str| {
        desk.run(&format!("train site -o run --overwrite --steps 150 --max-splats 2000 {flags}"));
        let errors = depths("run/splats.ply").into_iter().zip(&truth).map(|it| (it.0 - it.1).abs());
        errors.sum::<f32>() / truth.len() as f32
    };
    let (plain, guided) = (error(""), error("--depths depths"));
    assert!(guided < 0.7 * plain, "{guided} against {plain}");

    std::fs::create_dir(desk.path("holes")).unwrap();
    image::ImageBuffer::from_pixel(48, 48, image::Luma([0u16]))
        .save(desk.path("holes/01.png"))
        .unwrap();
    let refused = desk.command("train site -o other --depths holes").output().unwrap();
    assert!(stderr(&refused).contains("holes hold nothing but holes"), "{}", stderr(&refused));
}
