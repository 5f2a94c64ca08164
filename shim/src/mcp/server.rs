//! The handler that rmcp calls.

use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::anyhow;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cleat_proto::config::{KnownSettings, SandboxMode};
use cleat_proto::text::first_chars;
use cleat_proto::v2::{Call, LatestLine, Report, Sandbox, Welcome, field};
use futures_util::FutureExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::instructions;
use super::sandbox::{CODEX_STATE, Confinement};
use super::tool::Tool;
use super::tools::TOOLS;
use crate::client::{self, Client};
use crate::window;

/// How often a waiting call reports progress, which keeps clients from giving up on it.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

pub struct Server {
    client: Client,
    /// The mode on the command line, and what follows from that and the config once that is read.
    sandbox_flag: Option<SandboxMode>,
    confinement: OnceLock<Confinement>,
    /// The config as JSON, from which some arguments take their defaults.
    settings: serde_json::Value,
    instructions: String,
    /// What the first result says about earlier sessions. Not every client shows instructions.
    first_notices: Mutex<Vec<String>>,
    /// Held while a window opens, so that two calls for one session do not both open one.
    showing: tokio::sync::Mutex<()>,
}

impl Server {
    pub async fn new(client: Client, sandbox_flag: Option<SandboxMode>) -> Self {
        let settings = KnownSettings::load(&client.paths().config);
        let mut server = Self {
            client,
            sandbox_flag,
            confinement: OnceLock::new(),
            settings: serde_json::json!(settings.config),
            instructions: String::new(),
            first_notices: Mutex::default(),
            showing: Default::default(),
        };
        // If the sandbox is not known or the daemon cannot be reached, each call says why, which a
        // failed start-up would not.
        let sandbox = server.sandbox(&JsonObject::new(), false).unwrap_or_default();
        let welcome = server.client.invoke_within(sandbox.as_ref(), Welcome::default()).await;
        let welcome = welcome.unwrap_or_default();
        let notices = [instructions::earlier_sessions(&welcome), settings.notice()];
        server.first_notices = Mutex::new(notices.into_iter().flatten().collect());
        server.instructions = instructions::text(&welcome, sandbox.as_ref());
        server
    }

    /// The sandbox for a call. A config that could not be read is tried again.
    fn sandbox(&self, meta: &JsonObject, is_codex: bool) -> anyhow::Result<Option<Sandbox>> {
        let confinement = match self.confinement.get() {
            Some(known) => known,
            None => {
                let loaded = Confinement::load(&self.client, self.sandbox_flag)?;
                self.confinement.get_or_init(|| loaded)
            }
        };
        confinement.for_call(&self.client, meta, is_codex)
    }

    async fn call(
        &self,
        tool: &Tool,
        arguments: JsonObject,
        context: &RequestContext<RoleServer>,
    ) -> anyhow::Result<Report> {
        let is_codex = context.client_info().is_some_and(|it| it.name.starts_with("codex"));
        let sandbox = self.sandbox(&context.meta.0.0, is_codex)?;
        let mut report = match tool.call(arguments, &self.settings)? {
            Call::Describe(call) => {
                let _one_at_a_time = self.showing.lock().await;
                window::show_once(&self.client, call, sandbox.as_ref()).await?
            }
            call => self.invoke(call, sandbox.as_ref(), context).await?,
        };
        report.add_notices(
            self.first_notices.lock().unwrap_or_else(PoisonError::into_inner).drain(..),
        );
        report.add_notices(self.client.take_loss_notice());
        Ok(report)
    }

    /// Makes a call, and reports its progress if the client has asked for that.
    async fn invoke(
        &self,
        call: Call,
        sandbox: Option<&Sandbox>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Report, client::Error> {
        let is_for_many = matches!(&call, Call::Wait(wait) if !wait.sessions.is_empty());
        let session = call.target().filter(|_| !is_for_many).cloned();
        let call = self.client.start_within(sandbox, call).await?;
        let Some(token) = context.meta.get_progress_token() else { return call.result().await };
        let look = session.map(|name| LatestLine::default().name(name).call(call.sequence()));
        let report_progress = async {
            let mut seconds = 0.0;
            loop {
                tokio::time::sleep(PROGRESS_INTERVAL).await;
                seconds += PROGRESS_INTERVAL.as_secs_f64();
                let line = self.latest_line(look.clone(), sandbox).await;
                let progress = ProgressNotificationParam::new(token.clone(), seconds)
                    .with_message(line.unwrap_or_else(|| format!("waited {seconds} s")));
                let _ = context.peer.notify_progress(progress).await;
            }
        };
        tokio::select! {
            result = call.result() => result,
            never = report_progress => never,
        }
    }

    /// A session that is slow to answer must not hold the progress up.
    async fn latest_line(
        &self,
        look: Option<LatestLine>,
        sandbox: Option<&Sandbox>,
    ) -> Option<String> {
        let look = self.client.invoke_within(sandbox, look?);
        let report = tokio::time::timeout(PROGRESS_INTERVAL / 4, look).await.ok()?.ok()?;
        field!(report, Output).cloned()
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        if !matches!(self.confinement.get(), Some(Confinement::Fixed(_))) {
            capabilities.experimental = Some([(CODEX_STATE.into(), JsonObject::new())].into());
        }
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("cleat", cleat_proto::VERSION))
            .with_instructions(&self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            TOOLS.iter().map(|tool| tool.describe(&self.settings)).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == request.name) else {
            let names = TOOLS.iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
            return Err(ErrorData::invalid_params(
                format!(
                    "There is no tool {}. The tools: {names}.",
                    first_chars(&request.name, 100)
                ),
                None,
            ));
        };
        // It is large, and rmcp would copy it several times.
        let call = Box::pin(self.call(tool, request.arguments.unwrap_or_default(), &context));
        // rmcp neither stops a cancelled handler nor replies for one that panics.
        let call = AssertUnwindSafe(call).catch_unwind();
        let outcome = tokio::select! {
            biased;
            () = context.ct.cancelled() => Err(anyhow!("The call was cancelled.")),
            outcome = call => {
                outcome.unwrap_or_else(|_| Err(anyhow!("cleat-mcp hit an internal fault.")))
            }
        };
        Ok(match outcome {
            Ok(report) => {
                let image = field!(report, Png)
                    .map(|png| ContentBlock::image(BASE64_STANDARD.encode(png), "image/png"));
                let text = ContentBlock::text(report.into_json().to_string());
                CallToolResult::success([text].into_iter().chain(image).collect())
            }
            Err(reason) => CallToolResult::error(vec![ContentBlock::text(format!("{reason:#}"))]),
        }
        .into())
    }
}
