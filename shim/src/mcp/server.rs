//! The handler that rmcp calls.

use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::anyhow;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cleat_proto::config::{KnownSettings, SandboxMode};
use cleat_proto::text::first_chars;
use cleat_proto::v2::{Call, Report, Sandbox, Welcome, field};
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
use crate::client::Client;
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
            Call::Describe(call) => window::show(&self.client, call, sandbox.as_ref()).await?,
            call => self.client.invoke_within(sandbox.as_ref(), call).await?,
        };
        report.add_notices(
            self.first_notices.lock().unwrap_or_else(PoisonError::into_inner).drain(..),
        );
        report.add_notices(self.client.take_loss_notice());
        Ok(report)
    }
}

/// Reports progress for ever, if the client asked for it.
async fn report_progress(context: &RequestContext<RoleServer>) -> std::convert::Infallible {
    if let Some(token) = context.meta.get_progress_token() {
        for round in 1.. {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            let seconds = (PROGRESS_INTERVAL * round).as_secs_f64();
            let progress = ProgressNotificationParam::new(token.clone(), seconds)
                .with_message(format!("waited {seconds} s"));
            let _ = context.peer.notify_progress(progress).await;
        }
    }
    std::future::pending().await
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
        // rmcp neither stops a cancelled handler nor replies for one that panics.
        let call =
            AssertUnwindSafe(self.call(tool, request.arguments.unwrap_or_default(), &context))
                .catch_unwind();
        let outcome = tokio::select! {
            biased;
            () = context.ct.cancelled() => Err(anyhow!("The call was cancelled.")),
            outcome = call => {
                outcome.unwrap_or_else(|_| Err(anyhow!("cleat-mcp hit an internal fault.")))
            }
            never = report_progress(&context) => match never {},
        };
        Ok(match outcome {
            Ok(report) => {
                let image = field!(report, Png)
                    .map(|png| ContentBlock::image(BASE64_STANDARD.encode(png), "image/png"));
                let text = ContentBlock::text(report.into_json().to_string());
                CallToolResult::success([text].into_iter().chain(image).collect())
            }
            Err(reason) => CallToolResult::error(vec![ContentBlock::text(reason.to_string())]),
        }
        .into())
    }
}
