//! The viewer's web server. It serves one built-in page, the state, and frames, which it asks of
//! whichever thread owns the renderer.

use std::io::{Cursor, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::{Json, Router, routing::get};
use glam::{DVec3, UVec2, Vec3};
use image::Rgba32FImage;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::arguments::numbers;
use crate::camera::{Camera, paths::Orbit};
use crate::{io, picture};

const DEFAULT_PORT: u16 = 8421;
pub const MAX_PIXELS: usize = 3840 * 2160;
const MAX_SIDE: u32 = 4096;
const MOST_WAITING: usize = 8;
const MOST_CURVE_POINTS: usize = 512;
/// The page may load nothing but its own frames and state.
const POLICY: &str = "default-src 'none'; connect-src 'self'; script-src 'self'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

#[derive(clap::Args)]
#[command(next_help_heading = "Viewer")]
pub struct Address {
    /// The address to listen on. Any but loopback shows the model to the whole network
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// [default: 8421, or any free one]
    #[arg(long)]
    port: Option<u16>,
}

impl Address {
    pub fn listen(&self) -> Result<TcpListener> {
        let wanted = SocketAddr::new(self.host, self.port.unwrap_or(DEFAULT_PORT));
        let listener = match TcpListener::bind(wanted) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && self.port.is_none() => {
                TcpListener::bind((self.host, 0))
            }
            bound => bound,
        };
        listener.with_context(|| format!("cannot listen on {wanted}"))
    }
}

#[derive(Clone, Serialize)]
struct Pose {
    position: DVec3,
    forward: DVec3,
    up: DVec3,
    fov: f64,
}

impl From<&Camera> for Pose {
    fn from(camera: &Camera) -> Self {
        Self {
            position: camera.position,
            forward: camera.forward(),
            up: camera.up(),
            fov: camera.fov(),
        }
    }
}

/// What the page is told once.
#[derive(Clone, Serialize)]
pub struct Setting {
    title: String,
    home: Pose,
    up: DVec3,
    distance: f64,
    cameras: Vec<Pose>,
    max_side: u32,
    max_pixels: usize,
}

impl Setting {
    pub fn new(title: String, orbit: &Orbit, cameras: &[Camera]) -> Self {
        Self {
            title,
            home: (&orbit.camera(0.0, UVec2::ONE)).into(),
            up: orbit.up,
            distance: orbit.distance,
            cameras: cameras.iter().map(Into::into).collect(),
            max_side: MAX_SIDE,
            max_pixels: MAX_PIXELS,
        }
    }
}

#[derive(Clone, Default, Serialize)]
struct Status {
    splats: usize,
    step: usize,
    steps: usize,
    losses: Vec<(usize, f64)>,
}

type Order = (Camera, oneshot::Sender<Rgba32FImage>);

struct Shared {
    setting: Setting,
    status: Mutex<Status>,
    background: Vec3,
    orders: mpsc::SyncSender<Order>,
}

pub struct Viewer {
    pub url: String,
    shared: Arc<Shared>,
    orders: mpsc::Receiver<Order>,
}

impl Viewer {
    pub fn start(
        listener: TcpListener,
        setting: Setting,
        splats: usize,
        background: Vec3,
    ) -> Result<Self> {
        let (sender, orders) = mpsc::sync_channel(MOST_WAITING);
        let status = Mutex::new(Status { splats, ..Status::default() });
        let shared = Arc::new(Shared { setting, status, background, orders: sender });
        let script = [(header::CONTENT_TYPE, "text/javascript; charset=utf-8")];
        let routes = Router::new()
            .route("/", get(Html(include_str!("page.html"))))
            .route("/page.js", get((script, include_str!("page.js"))))
            .route("/setting", get(async |State(it): State<Arc<Shared>>| Json(it.setting.clone())))
            .route(
                "/status",
                get(async |State(it): State<Arc<Shared>>| Json(it.status.lock().unwrap().clone())),
            )
            .route("/frame", get(frame))
            .layer(middleware::from_fn(guard))
            .with_state(Arc::clone(&shared));

        let url = format!("http://{}/", listener.local_addr()?);
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime.block_on(async {
                axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await
            })
        });
        Ok(Self { url, shared, orders })
    }

    pub fn report(&self, step: usize, steps: usize, splats: usize, loss: f64) {
        let status = &mut *self.shared.status.lock().unwrap();
        (status.step, status.steps, status.splats) = (step, steps, splats);
        if status
            .losses
            .last()
            .is_none_or(|last| step > last.0 + steps / MOST_CURVE_POINTS || step == steps)
        {
            status.losses.push((step, loss));
        }
    }

    /// Draws the frames that are waiting, or the first to come within `patience`. Returns whether
    /// there were any.
    pub fn serve(
        &self,
        patience: Duration,
        mut render: impl FnMut(&Camera) -> Result<Rgba32FImage>,
    ) -> Result<bool> {
        let Ok(first) = self.orders.recv_timeout(patience) else { return Ok(false) };
        for (camera, reply) in [first].into_iter().chain(self.orders.try_iter().take(MOST_WAITING))
        {
            // The browser may have gone.
            reply.send(render(&camera)?).ok();
        }
        Ok(true)
    }
}

/// Another site can reach this server through a name that it controls, or embed its frames.
fn is_from_our_page(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let authority = text("host").and_then(|host| host.parse::<Authority>().ok());
    let is_local = |host: &str| {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    let is_embedded = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"))
        && text("sec-fetch-dest") != Some("document");
    authority.is_some_and(|it| is_local(it.host())) && !is_embedded
}

async fn guard(request: Request, next: Next) -> Response {
    if !is_from_our_page(request.headers()) {
        return (StatusCode::FORBIDDEN, "open this page by `localhost` or by an IP address")
            .into_response();
    }
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

#[derive(Deserialize)]
struct FrameQuery {
    width: u32,
    height: u32,
    /// Position, forward, up and the vertical field of view: ten numbers with commas between.
    pose: String,
}

impl FrameQuery {
    fn camera(&self) -> Option<Camera> {
        let [vectors @ .., fov] = numbers::<10>(&self.pose)?;
        let [position, forward, up] = [0, 3, 6].map(|first| DVec3::from_slice(&vectors[first..]));
        let camera = Camera::look_at(
            position,
            position + forward,
            up,
            UVec2::new(self.width, self.height),
            fov,
        );
        (camera.is_sound()
            && camera.size.max_element() <= MAX_SIDE
            && camera.pixels() <= MAX_PIXELS)
            .then_some(camera)
    }
}

async fn frame(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<FrameQuery>,
) -> Result<Response, StatusCode> {
    let (reply, picture) = oneshot::channel();
    let camera = query.camera().ok_or(StatusCode::BAD_REQUEST)?;
    shared.orders.try_send((camera, reply)).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let picture = picture.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let encode = move || {
        let mut jpeg = Cursor::new(Vec::new());
        io::encode_image(
            &mut jpeg,
            &picture::over(&picture, shared.background).into(),
            image::ImageFormat::Jpeg,
        )
        .ok()?;
        Some(jpeg.into_inner())
    };
    let jpeg = tokio::task::spawn_blocking(encode)
        .await
        .ok()
        .flatten()
        .ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "image/jpeg")], jpeg).into_response())
}
