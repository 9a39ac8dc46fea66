//! A ray-traced survey with barns, trees and plain fields, as a map, a cloud and a mesh.

use glam::{DVec2, DVec3};
use tiff::decoder::{Decoder, DecodingResult};

use super::*;

const SURVEY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/survey");

/// As in `scripts/make_survey.py`.
fn ground(at: DVec2) -> f64 {
    0.03 * at.x + 2.0 * (at.x / 31.0).sin() * (at.y / 37.0).cos()
}

#[test]
fn a_survey_is_mapped_where_it_was_seen_and_nowhere_else() {
    let desk = Desk::new();
    let trained = desk.command("train -o run --steps 300 --max-splats 12000").arg(SURVEY).output();
    assert!(trained.unwrap().status.success());
    let map = desk.json("ortho run/splats.ply -o map.tif --heights dsm.tif --up z");
    assert!(
        desk.fails("ortho run/splats.ply -o no.tif --up z --pixel-size 50")
            .contains("pixels across")
    );
    let (pixel, corner) = (map["pixel_size"].as_f64().unwrap(), map["corner"].clone());
    let corner: DVec2 = serde_json::from_value(corner).unwrap();
    let size: DVec2 = serde_json::from_value(map["size"].clone()).unwrap();
    let heights = Decoder::new(std::io::Cursor::new(desk.read("dsm.tif"))).unwrap().read_image();
    let Ok(DecodingResult::F32(heights)) = heights else { panic!("the heights are not floats") };
    let height = |at: DVec2| {
        let cell = ((at - corner) * DVec2::new(1.0, -1.0) / pixel).floor();
        let is_inside = cell.min_element() >= 0.0 && cell.cmplt(size).all();
        is_inside
            .then(|| f64::from(heights[(cell.y * size.x + cell.x) as usize]))
            .filter(|&it| it > -9999.0)
    };
    let truth = image::open(Path::new(SURVEY).join("truth.png")).unwrap().into_rgb8();
    let (mut errors, mut mapped) = (Vec::new(), Vec::new());
    for (x, y, &image::Rgb([is_open, is_seen, _])) in truth.enumerate_pixels() {
        let at = DVec2::new(f64::from(x) - 127.5, 127.5 - f64::from(y));
        errors.extend(height(at).filter(|_| is_open > 0).map(|it| (it - ground(at)).abs() / pixel));
        mapped.extend((is_seen > 0).then_some(height(at).is_some()));
    }
    let rms = (errors.iter().map(|it| it * it).sum::<f64>() / errors.len() as f64).sqrt();
    let worst = errors.iter().copied().fold(0.0, f64::max);
    let share = mapped.iter().filter(|&&it| it).count() as f64 / mapped.len() as f64;
    assert!(rms < 1.5 && worst < 10.0 && share > 0.98, "{rms}, {worst}, {share}");
    assert!((height(DVec2::new(22.0, -16.0)).unwrap() - 9.0).abs() < 2.0 * pixel, "a barn's roof");

    let count =
        desk.json("cloud run/splats.ply -o site.laz --up z --memory 40MB")["points"].clone();
    let mut cloud = las::Reader::from_path(desk.path("site.laz")).unwrap();
    let points: Vec<_> = cloud.read_all().unwrap().points().map(Result::unwrap).collect();
    let is_on_the_map = |it: &&las::Point| {
        let point = DVec3::new(it.x, it.y, it.z);
        height(point.truncate()).is_some_and(|it| (it - point.z).abs() < 2.0 * pixel)
    };
    let on_the_map = points.iter().filter(is_on_the_map).count();
    assert!(
        count == points.len() && on_the_map > 20_000 && 10 * on_the_map > 9 * points.len(),
        "{on_the_map} of {count}"
    );
    assert!(
        points.iter().filter(|it| it.color.is_some_and(|it| it.green > it.blue)).count()
            > on_the_map / 2
    );
}

#[test]
fn files_that_need_no_photos_are_written_and_what_cannot_be_is_refused() {
    let desk = Desk::new();
    let camera =
        |x| gausplat::Camera::looking_at([x, 0.0, 5.0], [0.0; 3], [0.0, 1.0, 0.0], [32, 32], 0.6);
    let floor = gausplat::Splats::from(vec![stage::level_disc([0.0; 3], 9.0, [0.5; 3]); 3]);
    desk.photograph("site", &floor, &[-1.0, 0.0, 1.0, 2.0].map(camera), glam::DAffine3::IDENTITY);
    desk.write("site/sparse/0/points3D.txt", "");
    floor.save(desk.path("floor.ply")).unwrap();
    let floor = "floor.ply --scene site --up z";

    desk.run(&format!("mesh {floor} -o a#b.obj --faces 100 --crop -1,-1,-1,1,1,1"));
    let text = |name: &str| String::from_utf8(desk.read(name)).unwrap();
    assert!(
        text("a#b.obj").starts_with("mtllib a_b.mtl\n")
            && text("a_b.mtl").contains("map_Kd a_b_texture.jpg")
    );
    assert_eq!(image::open(desk.path("a_b_texture.jpg")).unwrap().width(), 256);
    desk.run(&format!("mesh {floor} -o floor.stl --faces 100"));
    let stl = desk.read("floor.stl");
    assert!(stl.len() == 84 + 50 * usize::from(stl[80]) && stl[80] > 90);

    assert!(desk.fails(&format!("ortho {floor} -o map.tif")).contains("confirm too little"));
    assert!(desk.fails(&format!("cloud {floor} -o site.e57")).contains(".laz"));
    assert!(desk.fails(&format!("cloud {floor} -o floor.ply")).contains("--overwrite"));
    assert!(
        desk.fails(&format!("cloud {floor} -o no.las --crop-sphere 9,9,9,1"))
            .contains("crop holds none")
    );
    assert!(!desk.path("no.las").exists());
}
