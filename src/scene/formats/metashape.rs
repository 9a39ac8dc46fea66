//! Metashape's cameras.xml, as "Export Cameras" writes it.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use glam::{DAffine3, DMat3, DMat4, DVec2, DVec3};
use roxmltree::Node;

use super::project::{NOT_ALIGNED, clouds_beside, files_like, keep_largest_part, rotation};
use super::xml::{self, child, value};
use crate::core::median_point;
use crate::geometry::crs::Crs;
use crate::geometry::{Distortion, GeoReference, Geodetic, Lens, Pose, Projection};
use crate::scene::reconstruction::{IMPORTERS, Image, Importer, Reconstruction};

/// A geo-referenced chunk lies this many metres from zero, the Earth's centre.
const ON_EARTH: std::ops::Range<f64> = 6.3e6..6.4e6;

#[linkme::distributed_slice(IMPORTERS)]
static METASHAPE: Importer = Importer {
    name: "metashape",
    find: |files| {
        files_like(files, "xml", |start| start.contains("<chunk") && start.contains("<sensor"))
    },
    main_file: Path::to_owned,
    read,
};

fn read(path: &Path) -> Result<Reconstruction> {
    let (mut images, datum) = xml::read(path, |root| {
        let chunks = root.descendants().filter(|it| it.has_tag_name("chunk"));
        let chunks = chunks.map(|it| Ok((chunk(it)?, datum(it)))).collect::<Result<Vec<_>>>()?;
        let aligned =
            |(images, _): &(Vec<Image>, _)| images.iter().filter(|it| it.lens.is_ok()).count();
        chunks.into_iter().rev().max_by_key(aligned).context("it has no chunk")
    })?;
    let mut warnings = Vec::new();
    let (mut clouds, mut geo) = (clouds_beside(path), None);
    let posed = images.iter().filter(|it| it.is_posed());
    let middle = median_point(&posed.map(|it| it.pose.position).collect::<Vec<_>>());
    if ON_EARTH.contains(&middle.length()) {
        let origin = Geodetic::from_geocentric(middle);
        let to_local = origin.geocentric_to_local();
        for image in &mut images {
            image.pose.position = to_local.transform_point3(image.pose.position);
            image.pose.rotation *= to_local.matrix3.transpose();
        }
        clouds.iter_mut().for_each(|cloud| cloud.to_model = to_local);
        geo = datum
            .and_then(|it| it.geocentric_to_wgs84(middle))
            .map(|it| GeoReference::new(it, None));
        warnings.extend(geo.is_none().then(|| {
            format!(
                "{} is on an unknown datum, so it is in metres but has no place on a map",
                path.display()
            )
        }));
    }
    Ok(Reconstruction {
        path: path.into(),
        images,
        clouds,
        geo,
        warnings,
        has_bare_names: true,
        ..Default::default()
    })
}

/// The system whose datum the chunk's Earth-centred frame is on, if that is known. Its WKT ends
/// with its code, unless it is compound or the user's own; that of its datum's own system comes
/// earlier.
fn datum(chunk: Node) -> Option<Crs> {
    let wkt = value(chunk, "reference").unwrap_or("WGS 84");
    let codes = regex_lite::Regex::new(r#""EPSG" *, *"?(\d+)"?\]\]"#).expect("it is valid");
    let codes: Vec<_> = codes.captures_iter(wkt).map(|it| format!("EPSG:{}", &it[1])).collect();
    let known = codes.iter().rev().find_map(|it| Crs::parse(it).ok());
    known.or_else(|| wkt.contains("WGS 84").then(Crs::wgs84))
}

/// The elements called `name` under the child `list`, also those in groups, by their ids.
fn listed<'a, 'b>(chunk: Node<'a, 'b>, list: &str, name: &str) -> Vec<(&'a str, Node<'a, 'b>)> {
    let all = child(chunk, list).into_iter().flat_map(|it| it.descendants());
    all.filter(|it| it.has_tag_name(name))
        .map(|it| (it.attribute("id").unwrap_or_default(), it))
        .collect()
}

fn chunk(chunk: Node) -> Result<Vec<Image>> {
    let sensor = |(id, node)| Ok((id, (node, lens(node)?)));
    let sensors: HashMap<_, _> =
        listed(chunk, "sensors", "sensor").into_iter().map(sensor).collect::<Result<_>>()?;
    let components: HashMap<_, _> = listed(chunk, "components", "component").into_iter().collect();
    let cameras = listed(chunk, "cameras", "camera");
    let by_id: HashMap<_, _> = cameras.iter().copied().collect();
    let mut labels = HashMap::<_, usize>::new();
    cameras.iter().for_each(|it| *labels.entry(it.1.attribute("label")).or_default() += 1);

    let image = |camera: Node| -> Result<(String, Image)> {
        let sensor = sensors.get(camera.attribute("sensor_id").unwrap_or("0"));
        // Photos of one name lie in folders, after which their groups or their sensors are named.
        let group = camera.parent().and_then(|it| it.attribute("label"));
        let folder = group.or(sensor.and_then(|it| it.0.attribute("label")));
        let label = camera.attribute("label").unwrap_or_default();
        let name = match folder.filter(|_| labels[&camera.attribute("label")] > 1) {
            Some(folder) => format!("{folder}/{label}"),
            None => label.into(),
        };
        let master = camera.attribute("master_id").and_then(|id| by_id.get(id)).copied();
        let to_chunk = match (matrix(camera)?, master.zip(sensor)) {
            (None, Some((master, (sensor, _)))) => {
                matrix(master)?.zip(Some(offset(*sensor)?)).map(|(a, b)| a * b)
            }
            (own, _) => own,
        };
        let Some(to_chunk) = to_chunk else {
            return Ok((String::new(), Image::unposed(&name, NOT_ALIGNED)));
        };
        let component = [Some(camera), master]
            .into_iter()
            .flatten()
            .find_map(|it| it.attribute("component_id"));
        let component = component.unwrap_or_default();
        // The chunk's transform repeats that of its active component.
        let placed = [components.get(component).copied(), Some(chunk)].into_iter().flatten();
        let to_world =
            placed.filter_map(|it| child(it, "transform")).next().map(similarity).transpose()?;
        let to_world = to_world.unwrap_or_default() * to_chunk;
        let lens = match sensor {
            _ if matches!(camera.attribute("enabled"), Some("false" | "0")) => {
                Err("it is disabled".into())
            }
            Some((_, lens)) => lens.clone(),
            None => Err("the file lacks its sensor".into()),
        };
        let pose = Pose {
            rotation: rotation(to_world.matrix3.to_cols_array()),
            position: to_world.translation,
        };
        // Components that lie on the Earth share its frame.
        let part = if ON_EARTH.contains(&pose.position.length()) { "Earth" } else { component };
        Ok((part.into(), Image::new(&name, lens, pose)))
    };
    Ok(keep_largest_part(cameras.iter().map(|it| image(it.1)).collect::<Result<_>>()?))
}

fn matrix(camera: Node) -> Result<Option<DAffine3>> {
    Ok(xml::numbers(camera, "transform")?
        .map(|rows| DAffine3::from_mat4(DMat4::from_cols_array(&rows).transpose())))
}

fn rotation_of(node: Node) -> Result<DMat3> {
    Ok(xml::numbers(node, "rotation")?.map_or(DMat3::IDENTITY, rotation))
}

/// From a rig's further sensor to its first.
fn offset(sensor: Node) -> Result<DAffine3> {
    let location = xml::numbers(sensor, "location")?.unwrap_or_default();
    Ok(DAffine3::from_mat3_translation(rotation_of(sensor)?, location.into()))
}

fn similarity(transform: Node) -> Result<DAffine3> {
    let matrix = rotation_of(transform)? * xml::number(transform, "scale")?.unwrap_or(1.0);
    let translation = xml::numbers(transform, "translation")?.map_or(DVec3::ZERO, DVec3::from);
    Ok(DAffine3::from_mat3_translation(matrix, translation))
}

/// The inner error is why the sensor's photos are left out.
fn lens(sensor: Node) -> Result<Result<Lens, String>> {
    let calibrations = sensor.children().filter(|it| it.has_tag_name("calibration"));
    let calibration = calibrations.min_by_key(|it| it.attribute("class") != Some("adjusted"));
    let resolution =
        [calibration, Some(sensor)].into_iter().flatten().find_map(|it| child(it, "resolution"));
    let Some(resolution) = resolution else { return Ok(Err("its sensor has no size".into())) };
    let [width, height] = ["width", "height"].map(|key| xml::number(resolution, key));
    let size = DVec2::new(width?.unwrap_or(0.0), height?.unwrap_or(0.0));
    let kind = value(sensor, "type").or(calibration.and_then(|it| value(it, "type")));
    let projection = match kind.unwrap_or("frame") {
        "spherical" => return Ok(Ok(Lens::panorama(size))),
        "frame" => Projection::Perspective,
        "fisheye" | "equidistant_fisheye" => Projection::Equidistant,
        "equisolid_fisheye" => Projection::Equisolid,
        other => return Ok(Err(format!("its sensor's type {other:.40} cannot be read"))),
    };
    let Some(calibration) = calibration else {
        return Ok(Err("its sensor has no calibration".into()));
    };
    let mut terms = [0.0; 15];
    for (term, key) in
        terms.iter_mut().zip("f fx fy cx cy b1 b2 k1 k2 k3 k4 p1 p2 p3 p4".split(' '))
    {
        *term = xml::number(calibration, key)?.unwrap_or(0.0);
    }
    let [f, fx, fy, cx, cy, b1, b2, k1, k2, k3, k4, p1, p2, p3, p4] = terms;
    // Before version 1.3 there were two focal lengths, and the centre counted from the corner.
    let (focal, centre) = match fx > 0.0 {
        true => (DVec2::new(fx, fy), DVec2::new(cx, cy)),
        false => (DVec2::new(f + b1, f), size / 2.0 + DVec2::new(cx, cy)),
    };
    let skew = xml::number(calibration, "skew")?.unwrap_or(b2) / focal.x;
    let brown = Distortion::brown(&[k1, k2, k3, k4], [p2, p1]);
    let distortion = Distortion { projection, skew, tangential_growth: [p3, p4], ..brown };
    Ok(Ok(Lens::new(size, focal, centre, distortion)))
}
