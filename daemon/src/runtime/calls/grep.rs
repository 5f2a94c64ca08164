//! `cleatctl grep`

use std::cell::RefCell;
use std::io::{self, Write};

use cleat_proto::v2::{self, Refusal, Report};
use cleat_proto::{Role, SessionName, Target};
use futures_util::future::join_all;
use regex::bytes::{Regex, RegexBuilder};

use super::{CallContext, stream};
use crate::engine::text::{CancelOnDrop, Cancellation, Grep, MatchingLines, Sink};
use crate::runtime::context::LAST_WRITES;
use crate::runtime::handle::Message;
use crate::runtime::{offload, patterns, refusals, render};
use crate::store::{Archive, Folder};

pub async fn carry_out(context: &CallContext, call: v2::Grep) -> Result<Report, Refusal> {
    let checked = patterns::compile("REGEX", call.pattern.as_deref()).await?;
    let mut builder = RegexBuilder::new(checked.as_ref().map_or("", |it| it.regex.as_str()));
    let regex = offload::run(move || builder.multi_line(true).crlf(true).build()).await?;
    let regex = regex.map_err(refusals::from_error)?;

    let open = context.daemon.registry.borrow().handles();
    join_all(open.iter().map(|session| session.request(Message::Flush))).await;
    // A new session has no folder until the disk thread has come to it.
    let _ = tokio::time::timeout(LAST_WRITES, context.daemon.disk.then(|| ())).await;
    let (folders, searching) = (folders(context, &call).await?, CancelOnDrop::default());
    // A retry starts again, and its client drops as much as it has had.
    context.replies.output(Vec::new(), Some(0)).await;
    let mut report = Report::default();
    for (name, folder) in folders {
        match Archive::open(&context.daemon.disk, folder).await {
            Ok(archive) => {
                let (regex, stop) = (regex.clone(), searching.flag());
                let work = move |out: &mut dyn Write| search(&archive, &name, &regex, &stop, out);
                stream::from_thread(context, work).await?;
            }
            Err(fault) => report.add_notices([fault]),
        }
    }
    Ok(report)
}

async fn folders(
    context: &CallContext,
    call: &v2::Grep,
) -> Result<Vec<(SessionName, Folder)>, Refusal> {
    let CallContext { daemon, client, .. } = context;
    if let Some(target @ Target::Id(_)) = &call.name {
        let session = daemon.registry.borrow().find_open(client, target)?;
        let folder = context.folder_of_open(&session);
        return Ok(vec![(session.name, folder)]);
    }
    let paths = daemon.paths.clone();
    let all = offload::look_up("the history", move || Folder::all(&paths)).await?;
    let all = all.map_err(|error| format!("Cannot list the history: {error}."))?;
    let wanted = if let Some(Target::Name(name)) = &call.name { Some(name) } else { None };
    let is_wanted = |(name, folder): &(SessionName, Folder)| {
        wanted.is_none_or(|wanted| wanted == name)
            && (call.all || *folder == context.folder(name))
            && (client.role == Role::Person || !name.is_private())
    };
    let named = all.into_iter().filter_map(|folder| Some((folder.name()?, folder)));
    let found: Vec<_> = named.filter(is_wanted).collect();
    match wanted.filter(|name| daemon.registry.borrow().named(client, name).is_none()) {
        Some(name) if found.is_empty() => {
            Err(daemon.registry.borrow().no_such_session(client, name))
        }
        _ => Ok(found),
    }
}

fn search(
    archive: &Archive,
    name: &SessionName,
    regex: &Regex,
    stop: &Cancellation,
    out: &mut dyn Write,
) -> io::Result<()> {
    let out = RefCell::new(out);
    for (entry, text, mut output) in archive.commands().take_while(|_| !stop.is_set()) {
        let prefix = format!("{name}:{}", entry.id);
        // A write fails only once the call has been cancelled, which also sets `stop`.
        let print = |number: u64, line: &[u8]| {
            let _ =
                writeln!(out.borrow_mut(), "{prefix}:{number}:{}", String::from_utf8_lossy(line));
        };
        MatchingLines::new(regex, &|_, line| print(0, line)).text(text);
        let mut grep = Grep::new(MatchingLines::new(regex, &print), entry.cols);
        output.stop_on(stop.clone());
        render::render(&mut output, &mut grep);
        grep.finish();
    }
    Ok(())
}
