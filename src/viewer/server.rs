//! The viewer's web server. It serves one built-in page, the state, and frames, which it asks of
//! whichever thread owns the renderer.

use std::io::{Cursor, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::middleware;
use axum::response::{Html, IntoResponse, Response};
use axum::{Json, Router, routing::get};
use glam::{DVec3, UVec2, Vec3};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::guard::guard;
use super::setting::{MAX_PIXELS, MAX_SIDE, Setting};
use crate::camera::Camera;
use crate::error::Error;
use crate::io::{self, numbers};
use crate::picture::{self, Picture};
use crate::train::Progress;

const DEFAULT_PORT: u16 = 8421;
const MOST_WAITING: usize = 8;
const MOST_CURVE_POINTS: usize = 512;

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
    losses: Vec<(usize, f64)>,
}

type Order = (Camera, oneshot::Sender<Picture>);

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

    pub fn report(&self, progress: Progress) {
        let Progress { step, steps, splats, loss: Some(loss), .. } = progress else { return };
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
        mut render: impl FnMut(&Camera) -> Result<Picture, Error>,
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
            &picture::over(&picture.0, shared.background).into(),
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
