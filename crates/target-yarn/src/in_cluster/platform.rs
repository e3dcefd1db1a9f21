//! TaskManagers as containers: the heartbeat with the ResourceManager, and all else that the ledger needs done.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
use launcher_hadoop::proto::{Container, Launch, NodeId, NodeToken, RegisterReply, Resource, Token};
use launcher_hadoop::yarn::{Heard, Master, start_container};
use launcher_hadoop::{Error, Tokens};
use launcher_model::{PoolId, Problem, text};
use launcher_platform::{Instance, NAME_VARIABLE, Platform, StartError};
use launcher_runtime::Backoff;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::WatchStream;

use crate::in_cluster::environment::ContainerEnvironment;
use crate::in_cluster::ledger::Ledger;

const IDLE_HEARTBEAT: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const STARTS_AT_ONCE: usize = 32;

pub struct ContainerPlatform {
    environment: Arc<ContainerEnvironment>,
    /// All of a TaskManager's launch but its name and its pool.
    template: Launch,
    queue: String,
    maximum: Resource,
    ledger: Mutex<Ledger>,
    node_tokens: Mutex<HashMap<NodeId, Token>>,
    instances: watch::Sender<Option<Vec<Instance>>>,
    has_news: Notify,
    has_started: Notify,
    starts: Semaphore,
}

impl ContainerPlatform {
    pub async fn new(
        environment: Arc<ContainerEnvironment>,
        tokens: &Tokens,
        welcome: RegisterReply,
    ) -> Result<Arc<Self>, Problem> {
        let shipment = &environment.shipment;
        let mut template = Launch::new("./launcher internal yarn-taskmanager", tokens);
        shipment.equip(&mut template, &environment.context, &environment.run_folder(), &[]).await?;
        // This is for tasks that call Hadoop's own tools. A token outranks it.
        template.add_variable("HADOOP_USER_NAME", &shipment.user);
        for (name, value) in &shipment.containers.task_manager_env {
            template.add_variable(name, value);
        }

        let platform = Self {
            environment,
            template,
            queue: welcome.queue.clone(),
            maximum: welcome.maximum.clone(),
            ledger: Mutex::default(),
            node_tokens: Mutex::default(),
            instances: watch::Sender::new(None),
            has_news: Notify::new(),
            has_started: Notify::new(),
            starts: Semaphore::new(STARTS_AT_ONCE),
        };
        platform.on_registered(welcome);
        Ok(Arc::new(platform))
    }

    /// For every pool at once, so that a late stage does not find out after hours.
    pub fn check_sizes(&self) -> Result<(), Problem> {
        let queue = format!("the queue {}", self.queue);
        self.environment
            .shipment
            .containers
            .task_managers
            .iter()
            .try_for_each(|size| size.check(&self.maximum, &queue))
    }

    /// Returns only once YARN has ended this attempt. A job goes on while no ResourceManager answers.
    pub async fn serve(self: &Arc<Self>, master: &mut Master, progress: impl Fn() -> f32) -> Error {
        tokio::select! {
            error = self.keep_heartbeat(master, progress) => error,
            never = self.collect_announcements() => match never {},
        }
    }

    async fn keep_heartbeat(self: &Arc<Self>, master: &mut Master, progress: impl Fn() -> f32) -> Error {
        let start_limit = self.environment.shipment.spec.settings.start_timeout / 2;
        let backoff = Backoff::eager(SHORTEST_PAUSE, IDLE_HEARTBEAT);
        let mut unanswered = None;
        loop {
            let request =
                unanswered.take().unwrap_or_else(|| self.change(|ledger| ledger.next_request(progress())));
            match master.heartbeat(request.clone()).await {
                Ok(Heard::Registered(welcome)) => {
                    tracing::info!("registered with a ResourceManager that has taken over");
                    self.on_registered(welcome);
                    continue;
                }
                Ok(Heard::Allocated(mut reply)) => {
                    self.keep_tokens(std::mem::take(&mut reply.node_tokens));
                    let room = reply.headroom.take().unwrap_or_default();
                    let cores = text::count(room.cores.max(0) as usize, "core");
                    let starts = self.change(|ledger| {
                        ledger.obstacle = format!(
                            "the queue {} has room for {} MiB and {cores}",
                            self.queue, room.mebibytes
                        );
                        ledger.fail_slow_starts(start_limit, Instant::now());
                        ledger.on_reply(reply, Instant::now())
                    });
                    starts
                        .into_iter()
                        .for_each(|(name, container)| _ = tokio::spawn(self.clone().launch(name, container)));
                    self.has_started.notify_one();
                }
                Err(Error::Thrown { class, message }) if class.ends_with("ResourceRequestException") => {
                    self.change(|ledger| ledger.refuse_asks(&message));
                }
                Err(error) if Master::is_dismissal(&error) => return error,
                Err(error) => {
                    tracing::warn!("{error}");
                    self.change(|ledger| ledger.obstacle = Problem::from(error).message);
                    unanswered = Some(request);
                    sleep(IDLE_HEARTBEAT).await;
                }
            }
            // A grant comes only in reply to a heartbeat, so they are frequent while an ask is young.
            let wait = self.change(|ledger| ledger.shortest_wait(Instant::now()));
            let pause = wait.map_or(IDLE_HEARTBEAT, |wait| backoff.pause_after(wait));
            _ = timeout(pause, self.has_news.notified()).await;
        }
    }

    fn on_registered(&self, welcome: RegisterReply) {
        self.keep_tokens(welcome.node_tokens);
        self.change(|ledger| {
            ledger.repeat_all();
            ledger.inherit(welcome.survivors);
        });
    }

    /// A node's token comes only with the first container on it, and again when it rolls over.
    fn keep_tokens(&self, tokens: Vec<NodeToken>) {
        let mut known = self.node_tokens.lock();
        known.extend(tokens.into_iter().map(|NodeToken { node, token }| (node, token)));
    }

    async fn launch(self: Arc<Self>, name: String, container: Container) {
        let _permit = self.starts.acquire().await;
        // The JobManager may have given it up while it waited for its turn.
        let Some(pool) = self.ledger.lock().pool_of(&name) else { return };
        let id = container.id;
        let mut launch = self.template.clone();
        launch.add_variable(super::POOL_VARIABLE, &pool.to_string());
        launch.add_variable(NAME_VARIABLE, &name);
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
            self.has_started.notified().await;
        }
    }

    /// Tells the JobManager of whatever follows from it.
    fn change<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        let result = change(&mut ledger);
        let instances = ledger.instances(Instant::now());
        self.instances.send_if_modified(|told| std::mem::replace(told, instances) != *told);
        result
    }
}

#[async_trait]
impl Platform for ContainerPlatform {
    fn watch(&self) -> BoxStream<'static, Result<Vec<Instance>, String>> {
        WatchStream::new(self.instances.subscribe()).filter_map(std::future::ready).map(Ok).boxed()
    }

    async fn start(&self, name: &str, pool: PoolId) -> Result<(), StartError> {
        self.check_sizes().map_err(|problem| StartError::Refused(problem.to_reason()))?;
        let containers = &self.environment.shipment.containers;
        let (size, label) =
            (containers.task_managers[pool].to_resource(), containers.task_manager_label.clone());
        self.change(|ledger| ledger.ask(name, pool, size, label, Instant::now()));
        self.has_news.notify_one();
        Ok(())
    }

    async fn stop(&self, name: &str) -> Result<(), String> {
        self.change(|ledger| ledger.give_up(name));
        self.has_news.notify_one();
        Ok(())
    }
}
