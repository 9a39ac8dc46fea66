//! The viewer's web server. It serves one built-in page, the state, and frames, which it asks of
//! whichever thread owns the renderer.

use std::io::{Cursor, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use glam::Vec3;
use image::RgbImage;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::frame;
use super::guard::guard;
use super::setting::{MAX_SIDE, Setting};
use crate::core::io;
use crate::geometry::Camera;
use crate::render::{Paint, PendingPicture};
use crate::train::Progress;

const SCRIPTS: [(&str, &str); 7] = [
    ("/basics.js", include_str!("page/basics.js")),
    ("/controls.js", include_str!("page/controls.js")),
    ("/crop.js", include_str!("page/crop.js")),
    ("/frames.js", include_str!("page/frames.js")),
    ("/main.js", include_str!("page/main.js")),
    ("/path.js", include_str!("page/path.js")),
    ("/view.js", include_str!("page/view.js")),
];
/// A page in a hidden tab asks for the status only once a second.
const WATCHING: Duration = Duration::from_millis(1500);
const DEFAULT_PORT: u16 = 8421;
const MOST_WAITING: usize = 8;

/// With no `port`, the usual one or else any that is free.
pub fn listen(host: IpAddr, port: Option<u16>) -> Result<TcpListener> {
    let wanted = SocketAddr::new(host, port.unwrap_or(DEFAULT_PORT));
    let listener = match TcpListener::bind(wanted) {
        Err(error) if error.kind() == ErrorKind::AddrInUse && port.is_none() => {
            TcpListener::bind((host, 0))
        }
        bound => bound,
    };
    listener.with_context(|| format!("cannot listen on {wanted}"))
}

#[derive(Clone, Default, Serialize)]
struct Status {
    splats: usize,
    step: usize,
    steps: usize,
    losses: Vec<(usize, f32)>,
    server: String,
    /// How the run ended.
    done: Option<String>,
    #[serde(skip)]
    asked: Option<Instant>,
}

type Order = (Camera, Vec<Paint>, oneshot::Sender<Vec<PendingPicture>>);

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
        let status =
            Mutex::new(Status { splats, server: setting.server.clone(), ..Status::default() });
        let shared = Arc::new(Shared { setting, status, background, orders: sender });
        let script = [(header::CONTENT_TYPE, "text/javascript; charset=utf-8")];
        let routes = (SCRIPTS.into_iter())
            .fold(Router::new(), |routes, (path, text)| {
                routes.route(path, get((script.clone(), text)))
            })
            .route("/", get(Html(include_str!("page/index.html"))))
            .route(
                "/setting",
                get(async |State(it): State<Arc<Shared>>| Json(&it.setting).into_response()),
            )
            .route("/status", get(status_now))
            .route("/frame", get(frame))
            .route("/depth", get(depth))
            .route("/photo", get(photo))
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

    /// With the steps and losses of the whole curve so far.
    pub fn report(&self, progress: Progress, losses: impl Iterator<Item = (usize, f32)>) {
        let status = &mut *self.shared.status.lock().unwrap();
        (status.step, status.steps, status.splats) =
            (progress.step, progress.steps, progress.splats);
        status.losses.extend(losses.skip(status.losses.len()));
    }

    /// Says how the run ended. Returns for how long a page that is watching may yet need frames.
    pub fn finish(&self, summary: &str) -> Duration {
        let status = &mut *self.shared.status.lock().unwrap();
        status.done = Some(summary.into());
        if status.asked.is_some_and(|it| it.elapsed() < WATCHING) {
            WATCHING
        } else {
            Duration::ZERO
        }
    }

    /// Draws the frames that are waiting, or the first to come within `patience`. Returns whether
    /// there were any.
    pub fn serve(
        &self,
        patience: Duration,
        mut render: impl FnMut(&Camera, Paint) -> Result<PendingPicture>,
    ) -> Result<bool> {
        let Ok(first) = self.orders.recv_timeout(patience) else { return Ok(false) };
        for (camera, paints, reply) in
            [first].into_iter().chain(self.orders.try_iter().take(MOST_WAITING))
        {
            // The browser may have gone.
            reply
                .send(paints.into_iter().map(|it| render(&camera, it)).collect::<Result<_>>()?)
                .ok();
        }
        Ok(true)
    }
}

async fn status_now(State(shared): State<Arc<Shared>>) -> Json<Status> {
    let mut status = shared.status.lock().unwrap();
    status.asked = Some(Instant::now());
    Json(status.clone())
}

async fn draw(
    shared: &Shared,
    query: &frame::Query,
) -> Result<(Camera, Vec<PendingPicture>), StatusCode> {
    let (reply, drawn) = oneshot::channel();
    let camera = query.camera(&shared.setting).ok_or(StatusCode::BAD_REQUEST)?;
    shared
        .orders
        .try_send((camera, query.paints(), reply))
        .map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    Ok((camera, drawn.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?))
}

async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T, StatusCode> {
    tokio::task::spawn_blocking(work)
        .await
        .ok()
        .and_then(Result::ok)
        .ok_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn jpeg(picture: RgbImage) -> Result<Response> {
    let mut bytes = Cursor::new(Vec::new());
    io::encode_image(&mut bytes, &picture.into(), image::ImageFormat::Jpeg)?;
    Ok(([(header::CONTENT_TYPE, "image/jpeg")], bytes.into_inner()).into_response())
}

async fn frame(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<frame::Query>,
) -> Result<Response, StatusCode> {
    let (camera, drawn) = draw(&shared, &query).await?;
    aside(move || {
        jpeg(query.picture(drawn, &camera, shared.setting.distance as f32, shared.background)?)
    })
    .await
}

async fn depth(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<frame::Query>,
) -> Result<Json<f64>, StatusCode> {
    if query.paints().last() != Some(&Paint::Surface) {
        return Err(StatusCode::BAD_REQUEST);
    }
    let (_, drawn) = draw(&shared, &query).await?;
    aside(|| frame::depth(drawn).map(Json)).await
}

#[derive(Deserialize)]
struct PhotoQuery {
    camera: usize,
}

async fn photo(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<PhotoQuery>,
) -> Result<Response, StatusCode> {
    let view = shared
        .setting
        .cameras
        .get(query.camera)
        .and_then(|it| it.photo.clone())
        .ok_or(StatusCode::NOT_FOUND)?;
    let excess = f64::from(view.camera.size.max_element()) / f64::from(MAX_SIDE);
    aside(move || jpeg(view.downscaled(excess).load()?.to_rgb(shared.background))).await
}
