//! What `guard-ebpf phase history` prints.

use std::io::{self, Write};

use guard_log::{PhaseHistory, PhaseTotal, describe};
use guard_sys::text::{count, inert};
use jiff::SignedDuration;
use jiff::tz::TimeZone;

use crate::columns::pad;

pub fn write(history: &PhaseHistory, out: &mut impl Write) -> io::Result<()> {
    let lasted = |milliseconds| describe::duration(SignedDuration::from_millis(milliseconds));
    writeln!(out, "session {}, phases {}\n", inert(&history.session), inert(&history.graph.name))?;
    writeln!(out, "{:8}  {:14}  {:>7}  ENTERED BY", "TIME", "PHASE", "LASTED")?;
    for stay in &history.stays {
        let clock = stay.entered.to_zoned(TimeZone::system()).strftime("%T");
        let phase = pad(&stay.phase.as_ref().map_or("(off)".to_owned(), inert), 14);
        let cause = match (&stay.event, &stay.by) {
            (Some(event), Some(person)) => format!("{}, with {person}'s consent", inert(event)),
            (Some(event), None) => inert(event),
            (None, Some(person)) => person.clone(),
            (None, None) => "the start".to_owned(),
        };
        writeln!(out, "{clock}  {phase}  {:>7}  {cause}", lasted(stay.milliseconds))?;
        for refusal in &stay.refused {
            writeln!(out, "{:10}refused: {refusal}", "")?;
        }
        if let more @ 1.. = stay.refusals - stay.refused.len() as u64 {
            writeln!(out, "{:10}and {}", "", count(more, "more refusal"))?;
        }
    }
    writeln!(out, "\n{:14}  {:>6}  {:>7}  REFUSALS", "PHASE", "VISITS", "TOTAL")?;
    for PhaseTotal { phase, visits, milliseconds, refusals } in &history.totals {
        let (phase, total) = (pad(&inert(phase), 14), lasted(*milliseconds));
        writeln!(out, "{phase}  {visits:>6}  {total:>7}  {refusals:>8}")?;
    }
    let last = history.stays.last().and_then(|stay| stay.phase.as_deref());
    write!(out, "\n{}", history.graph.mermaid(last))
}
