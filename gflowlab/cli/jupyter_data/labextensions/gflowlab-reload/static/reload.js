// A JupyterLab extension that reloads an open notebook or text file when it is replaced on disk.
//
// JupyterLab keeps showing the old contents after an upload, and its next autosave opens a dialog
// whose default button overwrites the uploaded file. With this extension the file on disk always
// takes precedence, and unsaved edits are first written to NAME.unsaved.EXTENSION.

(() => {
  /** Serialize what a user can edit. Outputs and kernel metadata change without any edit. */
  function serializeEdits(model) {
    if (!model.cells) return model.toString();
    const cells = model.toJSON().cells.filter((cell) => cell.source.length > 0);
    return JSON.stringify(
      cells.map((cell) => [cell.cell_type, cell.source, cell.attachments, cell.metadata.tags]),
    );
  }

  function activate(app) {
    const { commands, shell } = app;
    const { contents } = app.serviceManager;
    const savedEdits = new Map(); // document context -> serializeEdits() at its last load or save

    // Saves, uploads and reloads run one at a time, so none can interleave with a version check.
    let queueTail = Promise.resolve();
    function enqueue(task) {
      const result = queueTail.then(task);
      queueTail = result.catch(() => {});
      return result;
    }

    function notify(message, type, options) {
      commands.execute("apputils:notify", { message, type, options });
    }

    /** Return the contents model at `path`, or null if there is no such file. */
    async function getFileModel(path, options) {
      try {
        return await contents.get(path, { content: false, ...options });
      } catch (error) {
        if (error.response?.status === 404) return null;
        throw error;
      }
    }

    function getContentOptions(context) {
      return context.model.cells
        ? { type: "notebook", format: "json" }
        : { type: "file", format: "text" };
    }

    async function hasChangedOnDisk(context) {
      // If the request fails, JupyterLab's own save reports the error.
      const current = await getFileModel(context.path, { hash: true }).catch(() => null);
      const loaded = context.contentsModel;
      if (!current || context.isDisposed) return false;
      if (current.hash && loaded.hash) return current.hash !== loaded.hash;
      return current.last_modified !== loaded.last_modified;
    }

    async function findUnusedBackupPath(path) {
      for (let number = 1; ; number++) {
        const suffix = number === 1 ? ".unsaved" : `.unsaved${number}`;
        const backupPath = path.replace(/(\.[^./]*)?$/, (extension) => suffix + extension);
        if (!(await getFileModel(backupPath))) return backupPath;
      }
    }

    async function backUpUnsavedEdits(context) {
      const { model } = context;
      if (serializeEdits(model) === savedEdits.get(context)) return;
      const path = await findUnusedBackupPath(context.path);
      // Repeat if the user typed while the request was in flight.
      while (serializeEdits(model) !== savedEdits.get(context)) {
        const edits = serializeEdits(model);
        const content = model.cells ? model.toJSON() : model.toString();
        await contents.save(path, { ...getContentOptions(context), content });
        savedEdits.set(context, edits);
      }
      notify(`The file was replaced on disk. Your unsaved edits are in ${path}.`, "warning", {
        autoClose: false,
        actions: [{ label: "Open", commandId: "docmanager:open", args: { path } }],
      });
    }

    /** Back up unsaved edits, then load the file on disk. On failure, keep both as they are. */
    async function reloadDocument(context) {
      try {
        await backUpUnsavedEdits(context);
        // revert() would open a dialog for an unreadable file, so request the contents first.
        await contents.get(context.path, { type: getContentOptions(context).type, content: true });
        await backUpUnsavedEdits(context); // anything typed during that request
        await context.revert();
        notify(`Reloaded ${context.path}, which changed on disk.`, "info", { autoClose: 8000 });
      } catch (error) {
        const message = `Cannot reload ${context.path}. To save again, replace or delete it.`;
        notify(`${message} ${error.message}`, "error", { autoClose: false });
      }
    }

    function trackDocument(widget) {
      const { context } = widget;
      const isEditable = context?.model.cells || widget.content?.editor;
      if (!context || !isEditable || context.model.collaborative) return;
      if (savedEdits.has(context)) return;

      const recordSavedEdits = () => savedEdits.set(context, serializeEdits(context.model));
      recordSavedEdits();
      context.ready.then(recordSavedEdits);
      context.disposed.connect(() => savedEdits.delete(context));

      const revert = context.revert.bind(context);
      context.revert = async () => {
        await revert();
        recordSavedEdits();
      };
      const save = context.save.bind(context);
      context.save = async () => {
        await context.ready;
        await enqueue(async () => {
          if (await hasChangedOnDisk(context)) return reloadDocument(context);
          const edits = serializeEdits(context.model);
          await save();
          savedEdits.set(context, edits);
        });
      };
    }

    function trackOpenDocuments() {
      for (const widget of shell.widgets("main")) trackDocument(widget);
    }

    function getLoadedContexts() {
      return [...savedEdits.keys()].filter((context) => context.isReady);
    }

    // The file browser uploads in base64. Files over 1 MB are chunked, and the last chunk is -1.
    const saveContents = contents.save.bind(contents);
    contents.save = (path, options, ...otherArgs) => {
      const sendRequest = () => saveContents(path, options, ...otherArgs);
      const contexts = getLoadedContexts().filter((context) => context.path === path);
      if (options?.format !== "base64" || contexts.length === 0) return sendRequest();
      return enqueue(async () => {
        const fileModel = await sendRequest();
        if (options.chunk === undefined || options.chunk === -1) {
          for (const context of contexts) await reloadDocument(context);
        }
        return fileModel;
      });
    };

    // Another window or program may have replaced a file while this window was in the background.
    window.addEventListener("focus", () => {
      for (const context of getLoadedContexts()) {
        enqueue(async () => {
          if (await hasChangedOnDisk(context)) await reloadDocument(context);
        });
      }
    });

    shell.currentChanged?.connect(trackOpenDocuments);
    shell.layoutModified?.connect(trackOpenDocuments);
    app.restored.then(trackOpenDocuments);
  }

  // The module federation container that JupyterLab loads. With no imports, no build is needed.
  const plugin = { id: "gflowlab-reload:plugin", autoStart: true, activate };
  (window._JUPYTERLAB ??= {})["gflowlab-reload"] = {
    init() {},
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
})();
