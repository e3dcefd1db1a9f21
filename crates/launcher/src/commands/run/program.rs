//! `launcher run PROGRAM`: each job that its `main` asks for gets a cluster of its own.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use launcher_config::options;
use launcher_deployer::client::Update;
use launcher_deployer::{Error, Target};
use launcher_history::Archive;
use launcher_model::{JobId, JobState, Problem, Record};
use launcher_planner::Submission;
use launcher_protocol::{Message, Request};
use launcher_storage::Stores;
use tokio::signal::unix::SignalKind;

use super::deploy::{Deployed, Deployment, show};
use super::{prepare, print_dry_run};
use crate::arguments::{Naming, Run};
use crate::exit::Exit;
use crate::interrupt::Interrupt;
use crate::output::note;
use crate::printed::Printout;
use crate::program::{self, Invocation, Main, Next, answers};
use crate::{calls, configuration, report, skipped};

/// What one run of a program has submitted so far.
struct ProgramRun<'a> {
    arguments: &'a Run,
    allows_only_one: bool,
    submitted: Vec<JobId>,
    last: Option<Deployed>,
    /// The first request that fails decides this, whether or not it became a job.
    /// It is `None` before any request.
    exit: Option<Exit>,
}

/// How a program's request has ended.
enum Executed {
    Answered(Printout, Vec<Message>),
    Interrupted,
    /// The program has hung up while it followed the job.
    Abandoned,
}

pub async fn run(arguments: &Run, interrupt: &mut Interrupt) -> Result<Exit, Error> {
    let config = configuration::without_job(&arguments.options).map_err(Error::Usage)?;
    let may_use_stdout = !arguments.format.is_document() && !arguments.dry_run;
    let invocation = Invocation {
        call: &arguments.job,
        options: &arguments.options,
        is_named: arguments.naming.chosen_id().is_some(),
    };
    let main = match arguments.channel {
        Some(descriptor) => Main::of_caller(invocation, descriptor),
        None => Main::start(invocation, &config, may_use_stdout),
    };
    let mut main = main.map_err(Error::Usage)?;
    let mut run = ProgramRun {
        arguments,
        allows_only_one: config.get(&options::SINGLE_JOB),
        submitted: Vec::new(),
        last: None,
        exit: None,
    };
    loop {
        let next = tokio::select! {
            biased;
            () = &mut *interrupt => return Ok(Exit::Interrupted),
            next = main.next() => next.map_err(|problem| run.to_error(problem))?,
        };
        let request = match next {
            Next::Request(request) => request,
            Next::Exit(status) => return run.conclude(&main, status),
        };
        if arguments.dry_run {
            let naming = run.naming(&request).map_err(Error::Usage)?;
            let (target, submission) = run.prepare(&main, &request, &naming).map_err(Error::Usage)?;
            return print_dry_run(target, &submission, arguments.format);
        }
        match run.execute(&main, &request, interrupt).await {
            Ok(Executed::Answered(collected, messages)) => tokio::select! {
                () = main.reply(collected, messages) => {}
                () = &mut *interrupt => return Ok(Exit::Interrupted),
            },
            Ok(Executed::Interrupted) => return Ok(Exit::Interrupted),
            Ok(Executed::Abandoned) => {
                // The program lives on, since it may have an exception to handle or to show.
                run.record_exit(Exit::of_job(JobState::Canceled));
                main.connection.close();
            }
            Err(error) => {
                if !run.is_library() {
                    note(format!("error: {error}"));
                }
                run.record_exit(Exit::of_error(&error));
                main.reply(io::empty(), vec![Message::error(error.problem().to_reason())]).await;
            }
        }
    }
}

impl ProgramRun<'_> {
    /// A program that has started the launcher speaks to the user itself.
    fn is_library(&self) -> bool {
        self.arguments.channel.is_some()
    }

    /// Runs the job that the program has asked for.
    async fn execute(
        &mut self,
        main: &Main<'_>,
        request: &Request,
        interrupt: &mut Interrupt,
    ) -> Result<Executed, Error> {
        // The job may read what the one before it writes.
        tokio::select! {
            () = &mut *interrupt => return Ok(Executed::Interrupted),
            ended = self.await_detached() => ended?,
        }
        let naming = self.naming(request).map_err(Error::Usage)?;
        let (target, submission) = self.prepare(main, request, &naming).map_err(Error::Usage)?;
        let earlier_jobs = self.submitted.clone();
        self.submitted.push(submission.spec.id.clone());
        let on_submitted = |record: &Record| {
            if !self.is_library() {
                calls::remember(record, self.arguments, &earlier_jobs);
            }
        };
        let mut collected: Printout = Box::new(io::empty());
        let may_print = !self.arguments.format.is_document();
        let take_result = |record: &Record, printed: Option<Result<Printout, Error>>| match printed {
            Some(printed) if request.collect => {
                collected = printed?;
                Ok(())
            }
            _ if !may_print => Ok(()),
            printed => show(&submission, record, printed),
        };
        let deployment = Deployment {
            target,
            submission: &submission,
            if_ended: naming.if_ended(),
            format: self.arguments.format,
            is_quiet: self.is_library(),
            follower: if request.follow { Some(&main.connection) } else { None },
            on_submitted: &on_submitted,
        };
        let mut stopped = Executed::Interrupted;
        let interrupt_or_hang_up = async {
            tokio::select! {
                biased;
                () = interrupt => {}
                () = main.connection.await_hang_up(), if request.follow => stopped = Executed::Abandoned,
            }
        };
        let deployed = deployment.run(interrupt_or_hang_up, take_result).await?;
        let Some(deployed) = deployed else { return Ok(stopped) };
        let status = &deployed.record.status;
        let messages = match status.state {
            JobState::Failed | JobState::Canceled => vec![answers::failed(&deployed.record)],
            _ if !submission.record.client.attached => {
                vec![Message::Submitted { job: status.id.to_string() }]
            }
            _ if request.list_skipped => {
                let Deployed { client, record } = &deployed;
                let history = record
                    .history
                    .as_ref()
                    .map(|history| Archive::new(&Stores::from_environment(), &history.folder));
                answers::finished(status, skipped::fetch(record, Some(client), history.as_ref()).await?)
            }
            _ => answers::finished(status, Vec::new()),
        };
        self.record_exit(Exit::of_job(status.state));
        self.last = Some(deployed);
        Ok(Executed::Answered(collected, messages))
    }

    fn prepare(
        &self,
        main: &Main<'_>,
        request: &Request,
        naming: &Naming,
    ) -> Result<(&'static dyn Target, Submission), Problem> {
        // Of the earlier run's jobs, some have finished and removed their checkpoints, and some never began.
        let may_be_first = true;
        let (target, mut submission) = prepare(self.arguments, main.job(request)?, naming, may_be_first)?;
        submission.record.client.ignores_printed = self.arguments.format.is_document() && !request.collect;
        if !self.submitted.is_empty() && self.allows_only_one {
            return Err(Problem::new(
                "the program executes a second job, which `program.single-job` forbids",
            )
            .hint("put all its `write`s before one `execute`, or unset the option"));
        }
        if request.collect && !submission.record.client.attached {
            return Err(Problem::new(
                "a detached job cannot give its result to the program, as `collect` and `count` need",
            )
            .hint("run it attached, or end the job with `write` or `print`"));
        }
        Ok((target, submission))
    }

    /// A job that the program has named keeps that name, whatever the command line says.
    fn naming(&self, request: &Request) -> Result<Naming, Problem> {
        let flags = &self.arguments.naming;
        let rerun = request.rerun || flags.rerun;
        if request.job_id.is_none() && request.resume.is_none() {
            let id = self.numbered(flags.id.as_ref())?;
            return Ok(Naming { id, rerun, resume: self.numbered(flags.resume.as_ref())? });
        }
        let parse =
            |id: &String| id.parse().map_err(|rule| Problem::new(format!("`{id}` is no id")).hint(rule));
        Ok(Naming {
            id: request.job_id.as_ref().map(parse).transpose()?,
            rerun,
            resume: request.resume.as_ref().map(parse).transpose()?,
        })
    }

    /// The first job has the given id, and the second `ID-2`.
    fn numbered(&self, first: Option<&JobId>) -> Result<Option<JobId>, Problem> {
        match first {
            Some(id) if !self.submitted.is_empty() => {
                let numbered = format!("{id}-{}", self.submitted.len() + 1);
                let too_long = |rule| Problem::new(format!("the id {numbered} is too long")).hint(rule);
                numbered.parse().map(Some).map_err(too_long)
            }
            id => Ok(id.cloned()),
        }
    }

    async fn await_detached(&mut self) -> Result<(), Error> {
        let Some(Deployed { client, record }) = &mut self.last else { return Ok(()) };
        if record.has_ended() && record.client.attached {
            return Ok(());
        }
        note(format!("Waiting for job {} to end, since the program executes another", client.id));
        let mut follower = client.follow(record.clone());
        while !record.has_ended() {
            match follower.next().await? {
                Update::Changed(changed) => *record = *changed,
                Update::Unreachable(problem) => note(format!("warning: {problem}")),
            }
        }
        match record.status.state {
            JobState::Finished => Ok(()),
            _ => Err(Error::Delivery(Problem::new(report::outcome(&record.status)))),
        }
    }

    fn record_exit(&mut self, exit: Exit) {
        if matches!(self.exit, None | Some(Exit::Success)) {
            self.exit = Some(exit);
        }
    }

    /// A usage error promises that nothing was created, so a problem is one only before the first submission.
    fn to_error(&self, problem: Problem) -> Error {
        if self.submitted.is_empty() { Error::Usage(problem) } else { Error::Delivery(problem) }
    }

    fn conclude(&self, main: &Main<'_>, status: ExitStatus) -> Result<Exit, Error> {
        if status.signal() == Some(SignalKind::interrupt().as_raw_value()) {
            return Ok(Exit::Interrupted);
        }
        if self.arguments.format.is_document()
            && let Some(last) = &self.last
        {
            self.arguments.format.print(crate::document::status(&last.record))?;
        }
        match self.exit {
            None if self.is_library() => Ok(Exit::Usage),
            None => Err(Error::Usage(main.ended_without_job(status))),
            Some(Exit::Success) if !status.success() => {
                Err(Error::Delivery(Problem::new(format!("the program {}", program::describe(status)))))
            }
            Some(Exit::Usage) if self.last.is_some() => Ok(Exit::JobFailed),
            Some(exit) => Ok(exit),
        }
    }
}
