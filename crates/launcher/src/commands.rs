//! The commands that users type. Each has a module of its own.

mod cancel;
mod config;
mod delete;
mod doctor;
mod image;
mod info;
mod init;
mod list;
mod logs;
mod operator;
mod replay;
mod run;
mod savepoint;
mod status;
mod trigger;
mod ui;
mod version;

pub use self::cancel::cancel;
pub use self::config::config;
pub use self::delete::delete;
pub use self::doctor::doctor;
pub use self::image::push_image;
pub use self::info::info;
pub use self::init::init;
pub use self::list::list;
pub use self::logs::logs;
pub use self::operator::operator;
pub use self::replay::replay;
pub use self::run::run;
pub use self::savepoint::{savepoint, stop};
pub use self::status::status;
pub use self::trigger::trigger;
pub use self::ui::ui;
pub use self::version::version;
