//! Naming a coordinate system in a GeoTIFF or a LAS file: by its code, or else by its parameters
//! (OGC 19-008r4).

use anyhow::{Context, Result, bail, ensure};
use geotiff_writer::{GeoKeyValue, GeoTiffBuilder, ModelType};

use crate::geometry::crs::Crs;

const USER_DEFINED: u16 = 32_767;
const DEGREE: u16 = 9102;

const MODEL_TYPE: u16 = 1024;
const PROJECTED: u16 = 1;
/// The tags of the keys' directory and of their numbers.
const DIRECTORY: u16 = 34_735;
const DOUBLES: u16 = 34_736;

const GEODETIC_CRS: u16 = 2048;
const DATUM: u16 = 2050;
const ANGULAR_UNIT: u16 = 2054;
const ELLIPSOID: u16 = 2056;
const SEMI_AXES: [u16; 2] = [2057, 2058];
const TO_WGS84: u16 = 2062;
const PROJECTED_CRS: u16 = 3072;
const PROJECTION: u16 = 3074;
const METHOD: u16 = 3075;
const LINEAR_UNIT: u16 = 3076;
const LINEAR_UNIT_METRES: u16 = 3077;
const PARALLELS: [u16; 2] = [3078, 3079];
/// Longitude, latitude, easting and northing: of the natural origin, a false one, and the centre.
const NATURAL: [u16; 4] = [3080, 3081, 3082, 3083];
const FALSE: [u16; 4] = [3084, 3085, 3086, 3087];
const CENTRE: [u16; 4] = [3088, 3089, 3082, 3083];
const SCALE: u16 = 3092;
const VERTICAL_UNIT: u16 = 4099;

pub fn in_system(tiff: GeoTiffBuilder, crs: &Crs) -> Result<GeoTiffBuilder> {
    if let Some(code) = crs.code() {
        return Ok(tiff.projected_epsg(code));
    }
    Ok(own_keys(crs)?
        .into_iter()
        .fold(tiff.model_type(ModelType::Projected), |tiff, (key, value)| tiff.geokey(key, value)))
}

/// The same as a LAS file's records, each with its number.
pub fn as_records(crs: &Crs) -> Result<Vec<(u16, Vec<u8>)>> {
    let short = |(key, value): (u16, u16)| (key, GeoKeyValue::Short(value));
    let mut keys = match crs.code() {
        Some(code) => vec![short((PROJECTED_CRS, code))],
        None => own_keys(crs)?,
    };
    let heights = unit_code(crs.height_metres()).map(|it| (VERTICAL_UNIT, it));
    keys.extend(heights.into_iter().chain([(MODEL_TYPE, PROJECTED)]).map(short));
    keys.sort_by_key(|it| it.0);
    let (mut directory, mut doubles) = (vec![[1, 1, 0, keys.len() as u16]], Vec::<f64>::new());
    for (key, value) in keys {
        match value {
            GeoKeyValue::Short(value) => directory.push([key, 0, 1, value]),
            GeoKeyValue::Double(values) => {
                directory.push([key, DOUBLES, values.len() as u16, doubles.len() as u16]);
                doubles.extend(values);
            }
            _ => unreachable!("no key holds text"),
        }
    }
    let records =
        [(DIRECTORY, bytemuck::cast_slice(&directory)), (DOUBLES, bytemuck::cast_slice(&doubles))];
    Ok(records
        .into_iter()
        .map(|it: (_, &[u8])| (it.0, it.1.to_vec()))
        .filter(|it| !it.1.is_empty())
        .collect())
}

fn unit_code(metres: f64) -> Option<u16> {
    let units = [(1.0, 9001), (0.3048, 9002), (1200.0 / 3937.0, 9003)];
    units.into_iter().find(|it| (it.0 - metres).abs() < 1e-10).map(|it| it.1)
}

fn own_keys(crs: &Crs) -> Result<Vec<(u16, GeoKeyValue)>> {
    keys(crs).with_context(|| {
        format!("the file cannot name {}: choose another system with --crs", crs.name())
    })
}

fn keys(crs: &Crs) -> Result<Vec<(u16, GeoKeyValue)>> {
    let given = |key: &str| crs.parameter(key).map(str::parse::<f64>).transpose();
    let number = |key: &str| anyhow::Ok(given(key)?.unwrap_or(0.0));
    ensure!(
        crs.parameter("pm").or(crs.parameter("axis")).is_none(),
        "it has its own meridian or axes"
    );
    let mut origin = [number("lon_0")?, number("lat_0")?, number("x_0")?, number("y_0")?];
    let mut scale = given("k")?.or(given("k_0")?).unwrap_or(1.0);
    let (first, second) = (number("lat_1")?, given("lat_2")?);
    let (method, origin_keys) = match crs.parameter("proj").unwrap_or_default() {
        "utm" => {
            let south = f64::from(crs.parameter("south").is_some());
            (origin, scale) = ([6.0 * number("zone")? - 183.0, 0.0, 5e5, 1e7 * south], 0.9996);
            (1, NATURAL)
        }
        "tmerc" | "etmerc" => (1, NATURAL),
        "lcc" if second.is_some() && scale == 1.0 => (8, FALSE),
        "lcc" if second.is_none() && first == origin[1] => (9, NATURAL),
        "laea" => (10, CENTRE),
        "aea" => (11, NATURAL),
        "aeqd" => (12, CENTRE),
        "sterea" => (16, NATURAL),
        "cass" => (18, NATURAL),
        other => bail!("it has no code for the projection {other}"),
    };
    // PROJ's false origin is in metres, and a GeoTIFF's in the grid's unit.
    origin[2..].iter_mut().for_each(|it| *it /= crs.metres());
    let (major, minor) = crs.ellipsoid();
    let mut numbers: Vec<_> = origin_keys.into_iter().zip(origin).chain([(SCALE, scale)]).collect();
    numbers.extend(second.iter().flat_map(|&second| PARALLELS.into_iter().zip([first, second])));
    let unit = unit_code(crs.metres());
    numbers.extend(unit.is_none().then_some((LINEAR_UNIT_METRES, crs.metres())));
    let mut codes = vec![
        (PROJECTED_CRS, USER_DEFINED),
        (PROJECTION, USER_DEFINED),
        (METHOD, method),
        (ANGULAR_UNIT, DEGREE),
        (LINEAR_UNIT, unit.unwrap_or(USER_DEFINED)),
    ];
    match crs.parameter("datum").map(str::to_uppercase).as_deref() {
        Some("WGS84") => codes.push((GEODETIC_CRS, 4326)),
        Some("NAD83") => codes.push((GEODETIC_CRS, 4269)),
        Some("OSGB36") => codes.push((GEODETIC_CRS, 4277)),
        Some(other) => bail!("it has no code for the datum {other}"),
        None => {
            codes.extend([GEODETIC_CRS, DATUM, ELLIPSOID].map(|key| (key, USER_DEFINED)));
            numbers.extend(SEMI_AXES.into_iter().zip([major, minor]));
        }
    }
    let shift =
        crs.parameter("towgs84").map(|it| it.split(',').map(str::parse).collect()).transpose()?;
    let codes = codes.into_iter().map(|(key, code)| (key, GeoKeyValue::Short(code)));
    let numbers =
        numbers.into_iter().map(|(key, it)| (key, vec![it])).chain(shift.map(|it| (TO_WGS84, it)));
    Ok(codes.chain(numbers.map(|(key, it)| (key, GeoKeyValue::Double(it)))).collect())
}

#[test]
fn a_system_with_no_code_is_named_by_its_parameters_in_its_own_unit() {
    let keys = |text: &str| keys(&Crs::parse(text).unwrap());
    let own = keys("+proj=lcc +lat_1=41 +lat_2=43 +lat_0=40 +lon_0=-71 +x_0=304.8 +ellps=GRS80 +towgs84=1,2,3 +units=ft").unwrap();
    let value = |key: u16| format!("{:?}", own.iter().find(|it| it.0 == key).unwrap().1);
    assert_eq!(
        [METHOD, LINEAR_UNIT, FALSE[2], TO_WGS84].map(value),
        ["Short(8)", "Short(9002)", "Double([1000.0])", "Double([1.0, 2.0, 3.0])"]
    );
    assert!(keys("+proj=somerc +lat_0=47 +lon_0=8 +ellps=bessel").is_err());
}
