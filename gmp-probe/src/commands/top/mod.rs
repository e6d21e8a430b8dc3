//! `gmp-probe top`: the live view.

mod readings;
mod screen;
mod session;

use super::{
    destination::Destination,
    list::listing,
    options::parse_duration,
    select::Selection,
    signals::StopSignals,
    status::Status,
    tracing::{ONE_PROCESS, Tracing, block_on, open_once_started},
};
use crate::{
    event::Ending,
    os::NewFile,
    output::top::{Picker, Request, View, line},
    recording::file_name,
    target::{discover, process::Process},
};
use anyhow::{Context, Result};
use ratatui::crossterm::event::Event;
use screen::{Input, Screen};
use session::Session;
use std::{io, io::IsTerminal, ops::ControlFlow, path::Path, time::Duration};

#[derive(clap::Args)]
pub struct Args {
    /// Stop after this long: 30s, 2m [default: until q, Ctrl-C or the target's exit]
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    tracing: Tracing,
}

pub fn run(args: Args) -> Result<Status> {
    block_on(top(args)).map(|()| Status::Done)
}

async fn top(args: Args) -> Result<()> {
    let mut signals = StopSignals::listen()?;
    let mut input = io::stdout().is_terminal().then(screen::read_input).transpose()?;
    let process = match &mut input {
        Some(input) if !args.selection.is_given() => pick(&args, input, &mut signals).await?,
        _ => Some(args.selection.resolve()?),
    };
    let Some(process) = process else { return Ok(()) };
    let (pid, subject) = (process.pid(), format!("{}-{}", process.name(), process.pid()));
    let target = open_once_started(process).await?;
    let options = args.tracing.options(ONE_PROCESS);
    let mut session = Session::start(target, options, args.duration, input.is_some())
        .with_context(|| format!("cannot trace pid {pid}"))?;
    match &mut input {
        Some(input) => show(&mut session, &subject, input, &mut signals).await?,
        None => print_lines(&mut session, &mut signals).await?,
    }
    if session.ending() == Some(Ending::TargetExited) {
        log::warn!("pid {pid} has exited");
    }
    Ok(())
}

/// None if the user chooses to quit.
async fn pick(
    args: &Args,
    input: &mut Input,
    signals: &mut StopSignals,
) -> Result<Option<Process>> {
    let processes = discover::scan()?.processes;
    let listings: Vec<_> = processes.into_iter().filter_map(listing).collect();
    if listings.is_empty() {
        // Its error says why there may be none.
        return args.selection.resolve().map(Some);
    }
    let (mut picker, mut screen) = (Picker::new(listings)?, Screen::open()?);
    loop {
        screen.draw(|frame| picker.draw(frame))?;
        let event = tokio::select! {
            event = input.recv() => event,
            () = signals.next() => None,
        };
        let Some(event) = event else { return Ok(None) };
        if let Some(ControlFlow::Break(pid)) = event.as_key_event().map(|key| picker.press(key)) {
            return Ok(pid.map(Process::open).transpose()?);
        }
    }
}

async fn print_lines(session: &mut Session, signals: &mut StopSignals) -> Result<()> {
    let mut out = Destination::stdout()?;
    while session.ending().is_none() {
        tokio::select! {
            () = session.wait() => {}
            () = signals.next() => break,
        }
        session.advance()?.iter().try_for_each(|scene| line::write(scene, &mut out))?;
    }
    Ok(())
}

async fn show(
    session: &mut Session,
    subject: &str,
    input: &mut Input,
    signals: &mut StopSignals,
) -> Result<()> {
    let (mut screen, mut view) = (Screen::open()?, View::default());
    view.show(session.scene().unwrap_or_default());
    screen.draw(|frame| view.draw(frame))?;
    // Saving during a pause saves the seconds that are on the screen.
    let mut at_pause = None;
    while session.ending().is_none() {
        let event = tokio::select! {
            () = session.wait() => None,
            () = signals.next() => break,
            event = input.recv() => match event {
                Some(event) => Some(event),
                None => break,
            },
        };
        let request = event.as_ref().and_then(Event::as_key_event).and_then(|key| view.press(key));
        if view.is_paused() != at_pause.is_some() {
            at_pause = view.is_paused().then(|| session.recording()).transpose()?;
        }
        match request {
            Some(Request::Quit) => break,
            Some(Request::Repaint) => screen.invalidate()?,
            Some(Request::Save) => {
                let recording = at_pause.clone().map_or_else(|| session.recording(), Ok);
                match recording.and_then(|recording| save(subject, &recording)) {
                    Ok(name) => log::warn!("saved {name}"),
                    Err(error) => log::warn!("{error:#}"),
                }
            }
            None => {}
        }
        let scene = session.advance()?;
        view.message = screen.log.take_latest().or(view.message);
        if event.is_some() || scene.is_some() {
            scene.into_iter().for_each(|scene| view.show(scene));
            screen.draw(|frame| view.draw(frame))?;
        }
    }
    Ok(())
}

/// In the working directory. Returns the file's name.
fn save(subject: &str, recording: &[u8]) -> Result<String> {
    let name = file_name("top-", subject);
    NewFile::write(Path::new(&name), recording)?;
    Ok(name)
}
