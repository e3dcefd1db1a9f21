//! Calls to the API server. Each has a timeout, and each failure comes with a hint that names the next step.

use std::fmt::Debug;
use std::time::Duration;

use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use http::header::{ACCEPT, HeaderValue};
use k8s_openapi::NamespaceResourceScope;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::core::{ObjectMeta, PartialObjectMeta, Request};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use launcher_model::{Problem, text};
use launcher_runtime::Backoff;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{login, proxy};

pub const CALLS_AT_ONCE: usize = 16;
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// The API server itself waits this long for a request.
const LARGE_CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// A page of so many records is rarely more than a few megabytes.
const PAGE_SIZE: u32 = 100;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A watch is renewed this often, which bounds how long one that died in silence can go unnoticed.
const WATCH_SECONDS: u32 = 20;

pub const SIZE_OPTIONS: &str =
    "the `memory.process.size` and `cpu` options of the JobManager and the TaskManagers";

/// A kind of Kubernetes object that lives in a namespace.
pub trait Object:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Object for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// One namespace of one cluster.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    url: String,
    /// This is the proxy's host and port.
    proxy: Option<String>,
    namespace: String,
    /// How long `retry` keeps trying. It also bounds each single call.
    pub timeout: Duration,
}

#[derive(Debug)]
pub struct ApiError {
    /// The HTTP status. It is `None` if the server gave no answer, so the call may or may not have taken effect.
    pub code: Option<u16>,
    pub refusal: Option<Refusal>,
    pub problem: Problem,
}

/// The refusals that callers handle in a way of their own.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    AlreadyExists,
    /// An admission policy or a webhook has denied the request, for a reason that an administrator wrote.
    Policy,
    PodSecurity,
    LimitRange,
    /// A quota counts a request or a limit that the pod does not have.
    QuotaWantsSizes,
    /// `figures` follows the words "exceeded quota" in the server's message.
    QuotaExceeded {
        figures: String,
    },
}

impl Refusal {
    fn of(status: &kube::core::Status) -> Option<Self> {
        if status.reason == "AlreadyExists" {
            return Some(Self::AlreadyExists);
        }
        // The API has no reasons of its own for these.
        let signs = [
            (" denied ", Self::Policy),
            ("violates PodSecurity", Self::PodSecurity),
            (" usage per ", Self::LimitRange),
            ("limit to request ratio", Self::LimitRange),
            ("must be less than or equal to", Self::LimitRange),
            ("failed quota", Self::QuotaWantsSizes),
        ];
        if let Some((_, refusal)) = signs.into_iter().find(|(sign, _)| status.message.contains(sign)) {
            return Some(refusal);
        }
        let (_, figures) = status.message.split_once("exceeded quota")?;
        Some(Self::QuotaExceeded { figures: figures.to_owned() })
    }
}

impl ApiError {
    pub fn with_code(code: u16, problem: Problem) -> Self {
        Self { code: Some(code), refusal: None, problem }
    }

    pub fn is_transient(&self) -> bool {
        self.code.is_none_or(|code| code == 429 || code >= 500)
    }
}

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Self {
        error.problem
    }
}

impl From<Problem> for ApiError {
    fn from(problem: Problem) -> Self {
        Self { code: None, refusal: None, problem }
    }
}

impl Cluster {
    pub async fn new(mut settings: kube::Config, timeout: Duration) -> Result<Self, Problem> {
        let proxy = settings.proxy_url.as_ref().map(|url| proxy::describe(url).to_owned());
        settings.connect_timeout = Some(CONNECT_TIMEOUT);
        let url = settings.cluster_url.to_string();
        let namespace = settings.default_namespace.clone();
        Ok(Self { client: login::client(settings).await?, url, proxy, namespace, timeout })
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn api<K: Object>(&self) -> Api<K> {
        Api::namespaced(self.client(), &self.namespace)
    }

    /// Awaits `call` with a timeout. `verb` and `resource` describe it in the error.
    pub async fn call<T>(
        &self,
        verb: &str,
        resource: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        self.call_within(CALL_TIMEOUT.min(self.timeout), verb, resource, call).await
    }

    async fn call_within<T>(
        &self,
        limit: Duration,
        verb: &str,
        resource: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        let unreachable = |cause: String| {
            let url = &self.url;
            ApiError::from(match &self.proxy {
                Some(proxy) => Problem::new(format!(
                    "cannot reach the cluster at {url} through the proxy {proxy}: {cause}"
                ))
                .hint("check the proxy and its login, or add the cluster's host to NO_PROXY"),
                None => Problem::new(format!("cannot reach the cluster at {url}: {cause}"))
                    .hint("check the network, and that `kubectl get pods` works"),
            })
        };
        match tokio::time::timeout(limit, call).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(kube::Error::Api(status))) => {
                Err(self.explain_refusal(verb, resource, status.code, Refusal::of(&status), &status.message))
            }
            Ok(Err(error @ kube::Error::UpgradeConnection(_))) if error.to_string().contains("403") => {
                Err(self.explain_refusal(verb, resource, 403, None, "it cannot be done"))
            }
            Ok(Err(error)) => Err(unreachable(launcher_rpc::describe(&error))),
            Err(_) => Err(unreachable(format!("no answer in {}", text::duration(limit)))),
        }
    }

    fn explain_refusal(
        &self,
        verb: &str,
        resource: &str,
        code: u16,
        refusal: Option<Refusal>,
        message: &str,
    ) -> ApiError {
        let namespace = self.namespace();
        let hint = match code {
            _ if refusal == Some(Refusal::Policy) => {
                "do as the cluster's policy says, or ask its administrator".to_owned()
            }
            _ if refusal == Some(Refusal::PodSecurity) => {
                "change the pod template; without one, the pods meet the `restricted` standard".to_owned()
            }
            _ if refusal == Some(Refusal::LimitRange) => {
                format!("fit the namespace's LimitRange with {SIZE_OPTIONS}")
            }
            _ if refusal == Some(Refusal::QuotaWantsSizes) => {
                "give each container of the pod template what it names".to_owned()
            }
            401 => "log in to the cluster again".to_owned(),
            403 if message.contains(" cannot ") => {
                format!("ask for the right to {verb} {resource} in the namespace `{namespace}`")
            }
            403 if message.contains("attempting to grant") => {
                format!(
                    "ask for those rights in the namespace `{namespace}`; the job's JobManager needs them"
                )
            }
            403 if matches!(refusal, Some(Refusal::QuotaExceeded { .. })) => {
                "delete ended jobs, or ask for a larger quota".to_owned()
            }
            404 => {
                format!("check that the namespace `{namespace}` exists, or choose another with `--namespace`")
            }
            429 => "its API server is overloaded, or limits this user; try again later".to_owned(),
            400 | 403 | 422 => "change the options or the pod template that it names".to_owned(),
            _ => "try again".to_owned(),
        };
        let problem = Problem::new(format!("the cluster refused to {verb} {resource}: {message}")).hint(hint);
        ApiError { code: Some(code), refusal, problem }
    }

    pub async fn get<K: Object>(&self, name: &str) -> Result<Option<K>, ApiError> {
        self.call("get", &K::plural(&()), self.api::<K>().get_opt(name)).await
    }

    pub async fn list<K: Object>(&self, params: &ListParams) -> Result<Vec<K>, ApiError> {
        self.list_through(&self.api::<K>(), &K::plural(&()), params, Some).await
    }

    /// Lists page by page, and holds on only to what `keep` makes of each object.
    pub async fn list_through<K: Clone + Debug + DeserializeOwned, T>(
        &self,
        api: &Api<K>,
        resource: &str,
        params: &ListParams,
        mut keep: impl FnMut(K) -> Option<T>,
    ) -> Result<Vec<T>, ApiError> {
        let mut params = params.clone();
        // The server's cache has no pages.
        if params.resource_version.is_none() {
            params.limit = Some(PAGE_SIZE);
        }
        let mut kept = Vec::new();
        loop {
            // A server that is away should be noticed soon, and one that has answered may take its time.
            let limit = if params.continue_token.is_some() { LARGE_CALL_TIMEOUT } else { CALL_TIMEOUT };
            let page = self.call_within(limit.min(self.timeout), "list", resource, api.list(&params)).await?;
            kept.extend(page.items.into_iter().filter_map(&mut keep));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }

    /// Lists objects without their content.
    pub async fn list_metadata<K: Object>(&self, params: &ListParams) -> Result<Vec<ObjectMeta>, ApiError> {
        let api = Api::<PartialObjectMeta<K>>::namespaced(self.client(), &self.namespace);
        self.list_through(&api, &K::plural(&()), params, |object| Some(object.metadata)).await
    }

    /// Creates the object unless one of that name exists. The server does not send its content back.
    pub async fn create_large<K: Object>(&self, object: &K) -> Result<(), ApiError> {
        let create = async {
            let body = serde_json::to_vec(object).map_err(kube::Error::SerdeError)?;
            let url = K::url_path(&(), Some(&self.namespace));
            let mut request =
                Request::new(url).create(&PostParams::default(), body).map_err(kube::Error::BuildRequest)?;
            let only_metadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static(only_metadata));
            self.client.request::<PartialObjectMeta<K>>(request).await
        };
        match self.call_within(LARGE_CALL_TIMEOUT, "create", &K::plural(&()), create).await {
            Err(error) if error.refusal == Some(Refusal::AlreadyExists) => Ok(()),
            created => created.map(drop),
        }
    }

    /// Has the server admit the object or refuse it, and store nothing. Returns the object as it would be stored.
    pub async fn try_create<K: Object>(&self, object: &K) -> Result<K, ApiError> {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        self.call("create", &K::plural(&()), self.api::<K>().create(&params, object)).await
    }

    /// Returns `None` if an object of that name exists already.
    pub async fn create<K: Object>(&self, object: &K) -> Result<Option<K>, ApiError> {
        let api = self.api::<K>();
        match self.call("create", &K::plural(&()), api.create(&PostParams::default(), object)).await {
            Err(error) if error.refusal == Some(Refusal::AlreadyExists) => Ok(None),
            created => created.map(Some),
        }
    }

    /// Returns `None` if the object is gone.
    pub async fn patch<K: Object>(&self, name: &str, patch: &Value) -> Result<Option<K>, ApiError> {
        let api = self.api::<K>();
        let params = PatchParams::default();
        unless_gone(self.call("patch", &K::plural(&()), api.patch(name, &params, &Patch::Merge(patch))).await)
    }

    pub async fn delete<K: Object>(&self, name: &str) -> Result<(), ApiError> {
        self.delete_with::<K>(name, &DeleteParams::background()).await
    }

    pub async fn delete_with<K: Object>(&self, name: &str, params: &DeleteParams) -> Result<(), ApiError> {
        unless_gone(self.call("delete", &K::plural(&()), self.api::<K>().delete(name, params)).await)?;
        Ok(())
    }

    /// Repeats `call` after a transient error or a conflict, until `timeout` has passed. It must be safe to repeat.
    pub async fn retry<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        mut call: impl FnMut() -> F,
    ) -> Result<T, ApiError> {
        let backoff = Backoff::gentle(Duration::from_millis(100), Duration::from_secs(3));
        loop {
            match call().await {
                Err(error)
                    if (error.is_transient() || error.code == Some(409))
                        && backoff.elapsed() < self.timeout =>
                {
                    tracing::warn!("{}; trying again", error.problem.message);
                    backoff.sleep().await;
                }
                settled => return settled,
            }
        }
    }

    /// The stream never ends. After an error or an expired watch it lists again, with growing pauses.
    pub fn watch<K: Object>(
        &self,
        selection: watcher::Config,
    ) -> BoxStream<'static, Result<watcher::Event<K>, watcher::Error>> {
        let events = watcher(self.api::<K>(), selection.timeout(WATCH_SECONDS)).default_backoff();
        events.inspect_err(|error| tracing::debug!("a watch broke: {error}")).boxed()
    }
}

pub fn unless_gone<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.code == Some(404) => Ok(None),
        other => other.map(Some),
    }
}
