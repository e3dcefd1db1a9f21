//! Works out the times of a schedule's runs. The caller passes the time in, so no clock is read here.

use std::collections::BTreeMap;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use launcher_model::{Place, Problem};

use crate::resources::ScheduleSpec;

const MOST_PAST_TIMES: usize = 1_000;

pub struct Timetable<'a> {
    spec: &'a ScheduleSpec,
    cron: Cron,
    zone: TimeZone,
}

#[derive(Debug, PartialEq)]
pub enum Due {
    Nothing,
    Run(Timestamp),
    TooLate(Timestamp),
}

impl<'a> Timetable<'a> {
    pub fn new(spec: &'a ScheduleSpec) -> Result<Self, Problem> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let cron = parser.parse(&spec.schedule).map_err(|error| {
            let problem =
                Problem::new(error.to_string().trim_end_matches('.')).at(Place::of_field("spec.schedule"));
            problem.hint("give minute, hour, day, month and weekday, as in `30 2 * * MON-FRI`")
        })?;
        let zone = TimeZone::get(&spec.time_zone).map_err(|_| {
            let problem = Problem::new(format!("unknown time zone `{}`", spec.time_zone));
            problem.at(Place::of_field("spec.timeZone")).hint("give one such as `Europe/Berlin`")
        })?;
        Ok(Self { spec, cron, zone })
    }

    pub fn next_after(&self, time: Timestamp) -> Result<Timestamp, Problem> {
        let next = self.cron.find_next_occurrence(&time.to_zoned(self.zone.clone()), false);
        next.map(|next| next.timestamp()).map_err(|_| {
            Problem::new("this time never comes")
                .at(Place::of_field("spec.schedule"))
                .hint("check the day and the month")
        })
    }

    /// Of the runs from `awaited` to `now`, only the last can be due.
    pub fn due(&self, awaited: Timestamp, now: Timestamp) -> Due {
        let last = self.cron.find_previous_occurrence(&now.to_zoned(self.zone.clone()), true);
        let last = match last {
            Ok(last) if last.timestamp() >= awaited => last.timestamp(),
            _ => return Due::Nothing,
        };
        let delay = now.as_second() - last.as_second();
        let is_late = self.spec.starting_deadline_seconds.is_some_and(|deadline| delay > i64::from(deadline));
        if is_late { Due::TooLate(last) } else { Due::Run(last) }
    }

    /// Returns the times from `from` to `to`, both included, that have passed. A day stands for all of its times.
    pub fn past_times(
        &self,
        from: &str,
        to: Option<&str>,
        now: Timestamp,
    ) -> Result<Vec<Timestamp>, Problem> {
        let end = match to {
            Some(to) => self.parse_time(to, Time::MAX)?.min(now),
            None => now,
        };
        let mut times = Vec::new();
        let mut time = self.next_after(self.parse_time(from, Time::MIN)? - SignedDuration::from_secs(1))?;
        while time <= end {
            if times.len() == MOST_PAST_TIMES {
                return Err(Problem::new(format!("that range has over {MOST_PAST_TIMES} runs"))
                    .hint("take it in parts"));
            }
            times.push(time);
            time = self.next_after(time)?;
        }
        Ok(times)
    }

    /// A time with no offset is in the schedule's zone, and a bare day gets `time_of_day`.
    fn parse_time(&self, text: &str, time_of_day: Time) -> Result<Timestamp, Problem> {
        let local = || {
            let civil: DateTime = text.parse()?;
            let civil =
                if text.contains(['T', 't', ' ']) { civil } else { civil.date().to_datetime(time_of_day) };
            self.zone.to_timestamp(civil)
        };
        text.parse().or_else(|_| local()).map_err(|_| {
            Problem::new(format!("`{text}` is no time")).hint("write it as 2026-01-31 or 2026-01-31T02:30")
        })
    }

    pub fn params(&self, time: Timestamp) -> Result<BTreeMap<String, String>, Problem> {
        let mut local_time = time.to_zoned(self.zone.clone());
        if let Some(offset) = &self.spec.time_offset {
            local_time = offset.parse().and_then(|span: jiff::Span| local_time.checked_add(span)).map_err(
                |error| {
                    Problem::new(error.to_string())
                        .at(Place::of_field("spec.timeOffset"))
                        .hint("write it as `-1d` or `-6h`")
                },
            )?;
        }
        let mut params = BTreeMap::new();
        for (name, format) in &self.spec.time_params {
            let value = strtime::format(format, &local_time).map_err(|error| {
                let problem =
                    Problem::new(error.to_string()).at(Place::of_field(format!("spec.timeParams.{name}")));
                problem.hint("give a format such as `%Y-%m-%d`")
            })?;
            params.insert(name.clone(), value);
        }
        Ok(params)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(schedule: &str, zone: &str) -> ScheduleSpec {
        ScheduleSpec { schedule: schedule.to_owned(), time_zone: zone.to_owned(), ..ScheduleSpec::default() }
    }

    fn at(time: &str) -> Timestamp {
        format!("2026-{time}Z").parse().unwrap()
    }

    #[test]
    fn only_the_last_missed_run_is_made_up_and_only_within_the_deadline() {
        let mut spec = spec("@hourly", "UTC");
        let due = |spec: &ScheduleSpec, now| Timetable::new(spec).unwrap().due(at("01-01T01:00"), at(now));
        assert_eq!(due(&spec, "01-01T00:59:59"), Due::Nothing);
        assert_eq!(due(&spec, "01-01T01:00"), Due::Run(at("01-01T01:00")));
        assert_eq!(due(&spec, "09-01T05:10"), Due::Run(at("09-01T05:00")));
        spec.starting_deadline_seconds = Some(60);
        assert_eq!(due(&spec, "01-01T01:01"), Due::Run(at("01-01T01:00")));
        assert_eq!(due(&spec, "01-01T01:01:01"), Due::TooLate(at("01-01T01:00")));
    }

    #[test]
    fn a_daily_run_happens_once_on_the_days_that_clocks_change() {
        let spec = spec("30 2 * * *", "Europe/Berlin");
        let timetable = Timetable::new(&spec).unwrap();
        let runs = |from: &str| {
            let mut awaited = timetable.next_after(at(from)).unwrap();
            let mut runs = Vec::new();
            for minute in (0..24 * 60).step_by(10) {
                let now = at(from) + jiff::SignedDuration::from_mins(minute);
                if let Due::Run(time) = timetable.due(awaited, now) {
                    runs.push(time);
                }
                awaited = timetable.next_after(now).unwrap();
            }
            runs
        };
        assert_eq!(runs("03-28T12:00"), [at("03-29T01:00")]);
        assert_eq!(runs("10-24T12:00"), [at("10-25T00:30")]);
    }

    #[test]
    fn parameters_get_the_time_in_the_schedule_s_zone() {
        let spec = ScheduleSpec {
            time_params: [("day".into(), "%F".into())].into(),
            ..spec("@daily", "Asia/Tokyo")
        };
        assert_eq!(Timetable::new(&spec).unwrap().params(at("01-01T15:00")).unwrap()["day"], "2026-01-02");
        let day_before = ScheduleSpec { time_offset: Some("-1d".into()), ..spec };
        assert_eq!(
            Timetable::new(&day_before).unwrap().params(at("01-01T15:00")).unwrap()["day"],
            "2026-01-01"
        );
        let mistaken = ScheduleSpec { time_offset: Some("soon".into()), ..day_before };
        assert!(Timetable::new(&mistaken).unwrap().params(at("01-01T15:00")).is_err());
    }

    #[test]
    fn a_range_has_both_of_its_ends_and_nothing_from_the_future() {
        let spec = spec("0 0,12 * * *", "Asia/Tokyo");
        let times = |from, to| Timetable::new(&spec).unwrap().past_times(from, to, at("01-03T00:00"));
        assert_eq!(times("2026-01-02", Some("2026-01-02")).unwrap(), [at("01-01T15:00"), at("01-02T03:00")]);
        assert_eq!(
            times("2026-01-02T12:00", Some("2027-01-01")).unwrap(),
            [at("01-02T03:00"), at("01-02T15:00")]
        );
        assert_eq!(times("2026-01-02T04:00Z", None).unwrap(), [at("01-02T15:00")]);
        assert!(times("2020-01-01", None).is_err() && times("yesterday", None).is_err());
    }

    #[test]
    fn a_schedule_that_cannot_work_is_refused() {
        for (schedule, zone) in
            [("* * * * * *", "UTC"), ("61 * * * *", "UTC"), ("0 0 30 2 *", "UTC"), ("@daily", "Berlin")]
        {
            let spec = spec(schedule, zone);
            assert!(
                Timetable::new(&spec).and_then(|timetable| timetable.next_after(at("01-01T00:00"))).is_err(),
                "{schedule}"
            );
        }
    }
}
