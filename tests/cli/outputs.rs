use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use super::*;

#[test]
fn renders_views_stills_depth_and_films() {
    let desk = Desk::new();
    let open = |name: &str| image::open(desk.path(name)).unwrap();
    desk.run("render SPLATS --scene TINY --split test --size 40x30 --format jpg -o views");
    assert_eq!(desk.list("views"), ["00.jpg", "08.jpg", "16.jpg", "24.jpg", "32.jpg"]);

    desk.run("render SPLATS --size 64x48 -o alpha.png --transparent");
    desk.run("render SPLATS --size 64x48 -o white.png --background white");
    desk.run("render SPLATS --size 64x48 -o depth.png --depth");
    let (alpha, white, depth) = (
        open("alpha.png").into_rgba8(),
        open("white.png").into_rgb8(),
        open("depth.png").into_luma16(),
    );
    assert_eq!((alpha[(0, 0)][3], white[(0, 0)].0, depth[(0, 0)][0]), (0, [255; 3], 0));
    assert!(alpha.pixels().any(|pixel| pixel[3] > 200));
    assert!(
        alpha.pixels().zip(depth.iter()).all(|(pixel, &depth)| (pixel[3] >= 128) == (depth > 0))
    );

    desk.run("render SPLATS --scene TINY --tour --frames 5 --size 33x25 --background white -o ./-a:film.mp4");
    let probe = Command::new("ffprobe")
        .args("-v error -of csv -show_entries stream=codec_name,width,height,color_transfer,color_primaries,nb_frames".split(' '))
        .arg(desk.path("-a:film.mp4"))
        .output();
    assert_eq!(
        String::from_utf8_lossy(&probe.expect("this test needs ffmpeg").stdout).trim(),
        "stream,h264,34,26,iec61966-2-1,bt709,5"
    );
    let mut decode = Command::new("ffmpeg");
    decode
        .arg("-i")
        .arg(desk.path("-a:film.mp4"))
        .args("-frames 1 -f rawvideo -pix_fmt gray -".split(' '));
    let frame = decode.output().unwrap().stdout;
    assert!(frame[34 * 26 - 1] > 200, "the added edge is dark");
}

#[cfg(unix)]
#[test]
fn an_interrupted_command_keeps_the_old_file_and_leaves_no_unfinished_one() {
    let desk = Desk::new();
    desk.run("convert SPLATS small.splat");
    std::fs::write(desk.path("large.splat"), desk.read("small.splat").repeat(25_000)).unwrap();
    std::fs::create_dir(desk.path("out")).unwrap();
    let olds = ["out/film.mp4", "out/web.sog"];
    olds.iter().for_each(|name| std::fs::write(desk.path(name), "old").unwrap());
    let entries = || desk.path("out").read_dir().unwrap().count();
    for line in [
        "convert large.splat out/web.sog",
        "render SPLATS --frames 1000000 -o out/film.mp4",
        "render SPLATS --frames 1000000 -o out",
    ] {
        let mut run = desk.command(line).stderr(Stdio::piped()).spawn().unwrap();
        while entries() == olds.len() && run.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        let said = stop(run, "INT");
        assert_eq!(said.status.code(), Some(130), "{line}: {}", stderr(&said));
        assert_eq!(entries(), desk.list("out").len(), "{line} left a hidden file");
        assert!(olds.iter().all(|name| desk.read(name) == b"old"), "{line}");
    }
}

#[test]
fn converts_with_each_option() {
    let desk = Desk::new();
    let all = desk.json("info SPLATS");
    desk.run("convert SPLATS a.sog --sh-degree 1");
    desk.run("convert a.sog b.spz --crop 0,-9,-9,9,9,9 --min-opacity 0.5");
    let cropped = desk.json("info b.spz");
    assert!(
        (1..all["splats"].as_u64().unwrap() / 2).contains(&cropped["splats"].as_u64().unwrap())
    );
    assert!(cropped["sh_degree"] == 1 && cropped["bounds"][0][0].as_f64().unwrap() >= 0.0);

    desk.run("convert SPLATS upright.ply --upright");
    let upright = desk.json("info upright.ply");
    let number = |value: &Value| value.as_f64().unwrap();
    assert_eq!((number(&all["up"][2]), number(&upright["up"][1])), (1.0, -1.0));
    assert!((number(&upright["bounds"][0][1]) + number(&all["bounds"][1][2])).abs() < 1e-5);
    for up in ["-x", "-2,0,0"] {
        desk.run(&format!("convert SPLATS turned.ply --upright --up {up}"));
        let turned = desk.json("info turned.ply");
        assert!((number(&turned["bounds"][0][1]) - number(&all["bounds"][0][0])).abs() < 1e-5);
    }
    assert!(desk.run("completions bash").contains("--min-opacity"));
}

#[test]
fn cameras_follow_a_model_that_is_moved() {
    let desk = Desk::new();
    let camera = r#"{"id": 0, "img_name": "a", "width": 32, "height": 24, "fx": 30, "fy": 30,
        "position": [0, 0, -5], "rotation": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}"#;
    desk.write("run/cameras.json", format!("[{camera}]"));
    desk.run("convert SPLATS run/splats.ply");
    desk.run("convert run/splats.ply run/upright.ply --upright --recentre");
    desk.run("convert run/upright.ply web/far.ply --scale 3 --rotate 10,50,0 --translate 40,0,0");
    let [first, moved @ ..] = ["run/splats", "run/upright", "web/far"].map(|name| {
        desk.run(&format!("render {name}.ply --path run/cameras.json -o a.png"));
        image::open(desk.path("a.png")).unwrap().into_rgb8()
    });
    assert!(first.iter().any(|&it| it > 60));
    assert!(moved.iter().all(|it| it.iter().zip(&*first).all(|(a, b)| a.abs_diff(*b) <= 1)));
}

#[test]
fn an_outputs_name_is_obeyed_or_refused() {
    let desk = Desk::new();
    let render = |rest: &str| format!("render SPLATS --size 32x24 --distance 4 {rest}");
    for name in ["turn.gif", "a.exr", "shot.%04d.png", "path.gltf"] {
        desk.run(&render(&format!("--frames 3 -o {name}")));
    }
    assert!(desk.fails(&render("-o turn.avi")).contains("cannot render to turn.avi"));
    assert_eq!(
        desk.list(""),
        ["a.exr", "path.gltf", "shot.0000.png", "shot.0001.png", "shot.0002.png", "turn.gif"]
    );
    assert!(desk.read("turn.gif").starts_with(b"GIF89a"));
    let path: Value = serde_json::from_slice(&desk.read("path.gltf")).unwrap();
    assert!(
        path["cameras"][0]["type"] == "perspective" && path["animations"][0]["channels"].is_array()
    );
    assert!(desk.says(&render("--frames 2 -o shot.%04d.png")).contains("longer render"));
    assert!(
        desk.says(&render("--frames 2 --centre 900,0,0 --lens 200 --height 50 -o far"))
            .contains("are empty")
    );
}

#[test]
fn the_viewer_serves_its_page_and_frames_and_nothing_else() {
    let desk = Desk::new();
    let mut viewer = desk.command("view SPLATS --port 0").stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(viewer.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let address = line.split('/').nth(2).unwrap().to_owned();
    let get = |path: &str, headers: &str| {
        let (mut stream, mut reply) = (TcpStream::connect(&address).unwrap(), Vec::new());
        write!(stream, "GET {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_end(&mut reply).unwrap();
        let body = reply.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4;
        (String::from_utf8_lossy(&reply[9..12]).into_owned(), reply.split_off(body))
    };
    let local = "Host: localhost:9000";
    let frame = |size: &str, fov: &str| format!("/frame?{size}&pose=0,-5,0,0,1,0,0,0,1,{fov}");
    let replies = [
        get(&frame("width=40&height=30", "1"), local),
        get("/", local),
        get("/status", "Host: [::1]:9000"),
        get("/", "Host: localhost.example.com"),
        get("/status", "Host: localhost\r\nSec-Fetch-Site: cross-site"),
        get("/../Cargo.toml", local),
        get(&frame("width=9000&height=9000", "1"), local),
        get(&frame("width=40&height=30", "NaN"), local),
    ];
    viewer.kill().unwrap();
    viewer.wait().unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    assert_eq!(
        replies.each_ref().map(|it| it.0.as_str()),
        ["200", "200", "200", "403", "403", "404", "400", "400"]
    );
    let picture = image::load_from_memory(&replies[0].1).unwrap().into_luma8();
    assert!(picture.dimensions() == (40, 30) && picture.iter().any(|&it| it > 60));
}

#[test]
fn each_command_has_a_man_page() {
    let desk = Desk::new();
    desk.run("man pages");
    assert!(String::from_utf8(desk.read("pages/gausplat-train.1")).unwrap().contains("resume"));
}
