//! Starts and stops TaskManagers as YARN containers.
//!
//! The ledger decides. This module does its I/O: heartbeats, calls to NodeManagers, and reading announcements.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use launcher_hadoop::proto::{
    AllocateReply, Container, Launch, NodeId, NodeToken, RegisterReply, Resource, Token,
};
use launcher_hadoop::yarn::{ApplicationMasterClient, HeartbeatReply, start_container};
use launcher_hadoop::{Error, Tokens};
use launcher_model::{PoolId, Problem, text};
use launcher_platform::{Instance, Listing, NAME_VARIABLE, Platform, StartError};
use launcher_runtime::Backoff;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::in_cluster::environment::{ContainerEnvironment, MEMORY_VARIABLE, POOL_VARIABLE};
use crate::in_cluster::ledger::Ledger;

const IDLE_HEARTBEAT: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const STARTS_AT_ONCE: usize = 32;
const LISTING_PAUSE_PER_CONTAINER: Duration = Duration::from_micros(50);

pub struct ContainerPlatform {
    environment: Arc<ContainerEnvironment>,
    /// Every TaskManager is launched with this, plus its name and its pool.
    template: Launch,
    tokens: watch::Receiver<Tokens>,
    queue: String,
    maximum: Resource,
    ledger: Arc<Mutex<Ledger>>,
    node_tokens: Mutex<HashMap<NodeId, Token>>,
    ledger_changed: watch::Sender<()>,
    /// This ends the pause between heartbeats early.
    request_changed: Notify,
    /// A reply may grant containers, so this wakes the loop that reads their announcements.
    reply_arrived: Notify,
    starts: Semaphore,
}

impl ContainerPlatform {
    pub async fn new(
        environment: Arc<ContainerEnvironment>,
        tokens: watch::Receiver<Tokens>,
        registered: RegisterReply,
    ) -> Result<Arc<Self>, Problem> {
        let shipment = &environment.shipment;
        let mut template = Launch::new("./launcher internal yarn-taskmanager", &Tokens::default());
        shipment.offer_class_path(&mut template);
        shipment
            .add_local_resources(&mut template, &environment.context, &environment.run_folder(), &[])
            .await?;
        // This is for tasks that call Hadoop's own tools. They ignore it if they have a token.
        template.add_variable("HADOOP_USER_NAME", &shipment.user);
        for (name, value) in &shipment.containers.task_manager_env {
            template.add_variable(name, value);
        }

        let platform = Self {
            environment,
            template,
            tokens,
            queue: registered.queue.clone(),
            maximum: registered.maximum.clone(),
            ledger: Arc::default(),
            node_tokens: Mutex::default(),
            ledger_changed: watch::Sender::new(()),
            request_changed: Notify::new(),
            reply_arrived: Notify::new(),
            starts: Semaphore::new(STARTS_AT_ONCE),
        };
        platform.on_registered(registered);
        Ok(Arc::new(platform))
    }

    /// Checks every pool at once, so that the job does not run for hours before a late stage turns out too large.
    fn check_sizes(&self) -> Result<(), Problem> {
        let queue = format!("the queue {}", self.queue);
        for size in &self.environment.shipment.containers.task_managers {
            size.check(&self.maximum, &queue)?;
        }
        Ok(())
    }

    /// Returns only once YARN has ended this attempt. A job goes on while no ResourceManager answers.
    pub async fn serve(
        self: &Arc<Self>,
        master: &mut ApplicationMasterClient,
        progress: impl Fn() -> f32,
    ) -> Error {
        tokio::select! {
            error = self.keep_heartbeat(master, progress) => error,
            never = self.collect_announcements() => match never {},
        }
    }

    async fn keep_heartbeat(
        self: &Arc<Self>,
        master: &mut ApplicationMasterClient,
        progress: impl Fn() -> f32,
    ) -> Error {
        let backoff = Backoff::eager(SHORTEST_PAUSE, IDLE_HEARTBEAT);
        let mut unanswered = None;
        loop {
            let request =
                unanswered.take().unwrap_or_else(|| self.change(|ledger| ledger.next_request(progress())));
            match master.heartbeat(request.clone()).await {
                Ok(HeartbeatReply::Registered(registered)) => {
                    tracing::info!("registered with a ResourceManager that has taken over");
                    self.on_registered(registered);
                    continue;
                }
                Ok(HeartbeatReply::Allocated(reply)) => self.on_allocated(reply),
                Err(Error::Remote { class, message }) if class.ends_with("ResourceRequestException") => {
                    self.change(|ledger| ledger.refuse_asks(&message));
                }
                Err(error) if ApplicationMasterClient::is_attempt_over(&error) => return error,
                Err(error) => {
                    tracing::warn!("{error}");
                    self.change(|ledger| ledger.obstacle = Problem::from(error).message);
                    unanswered = Some(request);
                    sleep(IDLE_HEARTBEAT).await;
                }
            }
            // A grant comes only in reply to a heartbeat, so heartbeats are frequent while an ask is young.
            let wait = self.change(|ledger| ledger.shortest_wait(Instant::now()));
            let pause = wait.map_or(IDLE_HEARTBEAT, |wait| backoff.pause_after(wait));
            _ = timeout(pause, self.request_changed.notified()).await;
        }
    }

    fn on_registered(&self, registered: RegisterReply) {
        self.keep_tokens(registered.node_tokens);
        self.change(|ledger| {
            ledger.repeat_all();
            ledger.inherit(registered.survivors);
        });
    }

    fn on_allocated(self: &Arc<Self>, mut reply: AllocateReply) {
        self.keep_tokens(std::mem::take(&mut reply.node_tokens));
        let launch_timeout = self.environment.shipment.spec.settings.start_timeout / 2;
        let room = reply.headroom.take().unwrap_or_default();
        let cores = text::count(room.cores.max(0) as usize, "core");
        let obstacle = format!("the queue {} has room for {} MiB and {cores}", self.queue, room.mebibytes);
        let granted = self.change(|ledger| {
            ledger.obstacle = obstacle;
            ledger.fail_slow_starts(launch_timeout, Instant::now());
            ledger.on_reply(reply, Instant::now())
        });
        for (name, container) in granted {
            tokio::spawn(self.clone().launch(name, container));
        }
        self.reply_arrived.notify_one();
    }

    /// A node's token comes only with the first container on it, and again when it rolls over.
    fn keep_tokens(&self, tokens: Vec<NodeToken>) {
        let mut known = self.node_tokens.lock();
        known.extend(tokens.into_iter().map(|NodeToken { node, token }| (node, token)));
    }

    async fn launch(self: Arc<Self>, name: String, container: Container) {
        let _permit = self.starts.acquire().await;
        // The JobManager may have stopped this TaskManager while the launch waited for a permit.
        let Some(pool) = self.ledger.lock().pool_of(&name) else { return };
        let id = container.id;
        let mut launch = self.template.clone();
        launch.set_tokens(&self.tokens.borrow());
        launch.add_variable(POOL_VARIABLE, &pool.to_string());
        launch.add_variable(NAME_VARIABLE, &name);
        if let Some(size) = &container.size {
            launch.add_variable(MEMORY_VARIABLE, &size.mebibytes.to_string());
        }
        let token = self.node_tokens.lock().get(&container.node).cloned();
        tracing::info!(name, %id, node = %container.node, "starting a container");
        if let Err(error) =
            start_container(&self.environment.context, container, token.unwrap_or_default(), launch).await
        {
            self.change(|ledger| ledger.fail_start(id, Problem::from(error).message));
        }
    }

    async fn collect_announcements(&self) -> std::convert::Infallible {
        let folder = self.environment.run_folder();
        loop {
            let backoff = Backoff::eager(SHORTEST_PAUSE, IDLE_HEARTBEAT);
            while self.change(|ledger| ledger.awaits_announcements()) {
                match folder.announcements().await {
                    Ok(announcements) => self.change(|ledger| ledger.on_announcements(&announcements)),
                    Err(problem) => tracing::warn!("{problem}"),
                }
                backoff.sleep().await;
            }
            self.reply_arrived.notified().await;
        }
    }

    /// Changes the ledger, and lets the watches know.
    fn change<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let result = change(&mut self.ledger.lock());
        self.ledger_changed.send_replace(());
        result
    }
}

/// Lists the ledger's TaskManagers whenever they differ from the last list.
struct Watcher {
    ledger: Arc<Mutex<Ledger>>,
    changes: watch::Receiver<()>,
    last: Option<Vec<Instance>>,
}

impl Watcher {
    async fn next_change(&mut self) -> Option<Vec<Instance>> {
        loop {
            // The changes within this pause make one list, so a large fleet's lists take a fixed share of the time.
            let pause = LISTING_PAUSE_PER_CONTAINER * self.last.as_ref().map_or(0, Vec::len) as u32;
            sleep(pause).await;
            self.changes.changed().await.ok()?;
            let instances = self.ledger.lock().instances(Instant::now());
            if instances.is_some() && instances != self.last {
                self.last.clone_from(&instances);
                return instances;
            }
        }
    }
}

#[async_trait]
impl Platform for ContainerPlatform {
    fn watch(&self) -> BoxStream<'static, Result<Listing, String>> {
        let mut changes = self.ledger_changed.subscribe();
        changes.mark_changed();
        let watcher = Watcher { ledger: self.ledger.clone(), changes, last: None };
        stream::unfold(watcher, async |mut watcher| {
            Some((Ok(Listing::All(watcher.next_change().await?)), watcher))
        })
        .boxed()
    }

    async fn start(&self, name: &str, pool: PoolId) -> Result<(), StartError> {
        self.check_sizes().map_err(|problem| StartError::Refused(problem.to_reason()))?;
        let containers = &self.environment.shipment.containers;
        let size = containers.task_managers[pool].to_resource();
        let label = containers.task_manager_label.clone();
        self.change(|ledger| ledger.ask(name, pool, size, label, Instant::now()));
        self.request_changed.notify_one();
        Ok(())
    }

    async fn stop(&self, name: &str) -> Result<(), String> {
        self.change(|ledger| ledger.release(name));
        self.request_changed.notify_one();
        Ok(())
    }
}
