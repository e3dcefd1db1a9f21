//! One TaskManager, from the request for it until it is lost or released.

use std::time::Duration;

use launcher_model::PoolId;

pub struct Member {
    pub name: String,
    pub pool: PoolId,
    pub state: MemberState,
    /// Whether an earlier JobManager started it.
    pub is_inherited: bool,
    /// Whether it has ever been ready for this JobManager.
    pub has_worked: bool,
    pub host: Option<String>,
    /// The address that is being dialled.
    pub address: Option<String>,
    /// When it last became ready or ended an attempt.
    pub busy_at: Duration,
    /// This is set once it has been told to stop. It then no longer counts for its pool.
    pub departure: Option<Departure>,
}

pub struct Departure {
    /// The platform's words, if it has given any.
    pub cause: Option<String>,
    pub since: Duration,
}

/// What keeps a TaskManager from starting, beyond the time that this always takes.
#[derive(Debug)]
pub struct Obstacle {
    pub text: String,
    /// Whether it passes by itself, as a queue or the pull of an image does.
    pub is_queue: bool,
}

/// A member goes through these in order, and may skip some. From `Disconnected` it returns to `Greeted`.
#[derive(Debug)]
pub enum MemberState {
    /// The platform has been asked for it, and does not list it yet.
    Requested {
        accepted_at: Option<Duration>,
        obstacle: Option<Obstacle>,
    },
    Starting {
        obstacle: Option<Obstacle>,
    },
    /// The platform says that it runs, but it has not answered yet.
    Running {
        since: Duration,
    },
    /// It has said what it holds, and waits for the job's files and plan.
    Greeted,
    Ready,
    Disconnected,
}

impl Member {
    pub fn new(name: String, pool: PoolId, is_inherited: bool, now: Duration) -> Self {
        let state = MemberState::Requested { accepted_at: None, obstacle: None };
        Self {
            name,
            pool,
            state,
            is_inherited,
            has_worked: false,
            host: None,
            address: None,
            busy_at: now,
            departure: None,
        }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, MemberState::Ready)
    }
}

impl MemberState {
    pub fn has_answered(&self) -> bool {
        matches!(self, Self::Greeted | Self::Ready | Self::Disconnected)
    }

    pub fn obstacle(&self) -> Option<&Obstacle> {
        match self {
            Self::Requested { obstacle, .. } | Self::Starting { obstacle } => obstacle.as_ref(),
            _ => None,
        }
    }
}
