// A JupyterLab extension for servers that cull idle kernels. It shows a notification after a cull,
// and fixes Run All: without a kernel, JupyterLab starts one for the first cell and skips the rest.

(() => {
  const RESUME_COMMAND = "gflowlab:resume";

  function activate({ commands, shell }) {
    const panelsById = new Map();
    const getTargetPanel = (args) => panelsById.get(args.widgetId ?? shell.currentWidget?.id);

    commands.addCommand(RESUME_COMMAND, {
      execute(args) {
        shell.activateById(args.widgetId);
        return commands.execute("notebook:run-all-cells", args);
      },
    });

    function trackNotebook(panel) {
      if (!panel?.context?.path.endsWith(".ipynb") || !panel.sessionContext) return;
      if (panelsById.has(panel.id)) return;
      panelsById.set(panel.id, panel);

      let notificationIdPromise;
      async function dismissNotification() {
        const idPromise = notificationIdPromise;
        notificationIdPromise = undefined;
        if (idPromise) commands.execute("apputils:dismiss-notification", { id: await idPromise });
      }

      const resumeAction = {
        label: "Run All Cells",
        commandId: RESUME_COMMAND,
        args: { widgetId: panel.id },
      };
      panel.sessionContext.kernelChanged.connect((_, { oldValue, newValue }) => {
        const hasKernelStopped = oldValue && !newValue;
        if (!hasKernelStopped || notificationIdPromise || panel.isDisposed) return;
        notificationIdPromise = commands.execute("apputils:notify", {
          message: `${panel.title.label}: its kernel has stopped. Your code is kept, but not its variables.`,
          type: "warning",
          options: { autoClose: false, actions: [resumeAction] },
        });
      });
      // Running one cell starts a kernel without variables, so only Run All dismisses the message.
      commands.commandExecuted.connect((_, { id, args }) => {
        if (/run-all(-cells)?$/.test(id) && getTargetPanel(args) === panel) dismissNotification();
      });
      panel.disposed.connect(() => {
        panelsById.delete(panel.id);
        dismissNotification();
      });
    }

    shell.currentChanged.connect(() => trackNotebook(shell.currentWidget));
    trackNotebook(shell.currentWidget);

    // Repeat a Run All command that was issued without a kernel, once the kernel has started.
    commands.commandExecuted.connect(async (_, { id, args, result }) => {
      const panel = getTargetPanel(args);
      const hasKernel = () => panel.sessionContext.session?.kernel;
      if (!id.startsWith("notebook:run-all-") || !panel || hasKernel()) return;
      await result.catch(() => {}); // a failed cell displays its own error
      if (hasKernel()) commands.execute(id, { ...args, widgetId: panel.id });
    });
  }

  // The module federation container that JupyterLab loads. With no imports, no build is needed.
  const plugin = { id: "gflowlab-resume:plugin", autoStart: true, activate };
  (window._JUPYTERLAB ??= {})["gflowlab-resume"] = {
    init() {},
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
})();
