// What a script sees. This runs in each new engine, and ends by giving the worker the
// functions that it needs. A script that tampers with the built-ins that it uses can
// harm only itself.
(function () {
  'use strict';
  const {hostSend: send, hostRequest: request, hostClock, hostAwaited, hostBind, hostRandom, hostLoad, hostCollate} = globalThis;
  // The last two would show when garbage is collected, which a replay need not repeat.
  for (const name of ['hostSend', 'hostRequest', 'hostClock', 'hostAwaited', 'hostBind', 'hostRandom', 'hostLoad', 'hostCollate',
    'WeakRef', 'FinalizationRegistry']) delete globalThis[name];
  const {parse, stringify, rawJSON} = JSON;
  const {eval: evaluate, Promise} = globalThis;

  // The kinds of package wire.
  const START = 1, FAILURE = 3, TICK = 4, ABORT = 6;
  const REJECTION = 9, CALL = 11, SEARCH = 12, DESCRIBE = 13, LOG = 14, IMAGE = 15, IDLE = 17, RETURN = 18, THROW = 19;

  const MAX_TRACKED = 1000; // promises of each sort
  const MAX_ORIGINS = 16;

  // The clock is the time of the latest event. Each reading adds a microsecond, so
  // that a loop which waits for it ends.
  let clock = 0, began = 0;
  const readClock = () => (clock = Math.max(clock, hostClock()));
  const now = () => (clock = readClock() + 1 / 1024);
  Date.now = () => Math.floor(now());
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    construct: (date, args, target) => Reflect.construct(date, args.length ? args : [now()], target),
    apply: date => new date(now()).toString(),
  });
  Math.random = hostRandom;

  // The engine's own compares code points, which puts 'Z' before 'a'.
  String.prototype.localeCompare = function (that, _, options) {
    const {numeric, sensitivity} = options ?? {};
    function key(text) {
      if (numeric) text = text.replace(/\d+/g, digits => digits.padStart(32, '0'));
      if (sensitivity === 'base' || sensitivity === 'case') text = text.normalize('NFD').replace(/[\u0300-\u036f]/g, '');
      return sensitivity === 'base' || sensitivity === 'accent' ? text.toLowerCase() : text;
    }
    return hostCollate(key(String(this)), key(String(that)));
  };

  // JSON, with large integers as BigInts.
  BigInt.prototype.toJSON = function () { return rawJSON(String(this)); };
  const reviveInteger = (_, value, {source}) =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;

  // The engine calls the script's source <input>, and ours <eval>.
  const lineOf = error => /<input>:(\d+)/.exec(error?.stack)?.[1] | 0;
  const currentLine = () => lineOf(new Error());

  // Output.
  function show(value) {
    if (value instanceof Error || value === null || typeof value !== 'object') return String(value);
    const path = [], within = new Set();
    return stringify(value, function (_, v) {
      if (v === null || typeof v !== 'object') return v;
      if (v.type === 'image' && typeof v.data === 'string' && typeof v.mimeType === 'string') {
        send(IMAGE, 0, v.mimeType + ',' + v.data);
        return '[image]';
      }
      while (path.length && path.at(-1)[1] !== this) within.delete(path.pop()[0]);
      if (within.has(v)) return '[circular]';
      if (v instanceof Promise) return '[a promise that was not awaited]';
      if (v instanceof Error) return v.kind ? {kind: v.kind, message: v.message} : String(v);
      const shown = v instanceof Map ? Object.fromEntries(v) : v instanceof Set || ArrayBuffer.isView(v) ? Array.from(v) : v;
      path.push([v, shown]);
      within.add(v);
      return shown;
    }) ?? 'undefined';
  }
  function log(...values) {
    if (typeof values[0] === 'string' && values.length > 1) {
      values[0] = values[0].replace(/%[sdifjoO]/g, verb => values.length > 1 ? show(values.splice(1, 1)[0]) : verb);
    }
    send(LOG, 0, values.map(show).join(' '));
  }

  // The worker makes the promises of requests, with this prototype. Whatever takes an
  // interest in a promise, be it await or then, asks for its constructor.
  const requestPrototype = Object.create(Promise.prototype, {constructor: {get: hostAwaited}});
  // The worker settles the usual value itself. Json is undefined if there was no room for it.
  function settle(kind, json, resolve, reject, line) {
    let error;
    try {
      if (json === undefined) error = new InternalError('out of memory');
      else if (kind === FAILURE) error = Object.assign(new Error(), parse(json));
      else return resolve(parse(json, reviveInteger));
    } catch (e) {
      error = e;
    }
    if (error instanceof Error) error.stack = `    at <input>:${line}\n`;
    reject(error);
  }

  // The host resolves a tool's name, so that a server which is still starting can be
  // called. The names that it gave at the start are only for listing.
  let names;
  function namesUnder(path) {
    if (typeof names === 'string') names = Object.setPrototypeOf(parse(names), null);
    if (path.length) return path.length === 1 && names[path[0]] || [];
    return [...new Set([...Object.keys(names).filter(Boolean), ...names[''] ?? []])];
  }
  function namespace(path) {
    const start = `{"path":${stringify(path)},"full":`, plain = start + false, full = start + true;
    // An arrow has no prototype, which the proxy would have to list among the tools.
    const call = (args, options) => request(CALL, options?.full ? full : plain, stringify(args));
    if (path.length === 2) return call;
    // A member is made at its first use, by the prototype, and later found with no trap.
    const members = path.length ? call : {}, inherited = Object.getPrototypeOf(members);
    delete members.name;
    delete members.length;
    const has = (_, name) => namesUnder(path).includes(name);
    function child(_, name) {
      if (name === 'tools' && !path.length && !has(null, name)) return globalThis.tools; // for async ({tools}) => ...
      // The language itself looks for these.
      if (typeof name !== 'string' || ['then', 'toJSON', 'toString', 'valueOf'].includes(name) && !has(null, name)) return inherited[name];
      return Object.defineProperty(members, name, {value: namespace([...path, name]), writable: true, configurable: true})[name];
    }
    return new Proxy(Object.setPrototypeOf(members, new Proxy({}, {get: child})), {
      has,
      getPrototypeOf: () => inherited,
      ownKeys: () => namesUnder(path),
      getOwnPropertyDescriptor: (_, name) => has(_, name) ? {value: members[name], writable: true, enumerable: true, configurable: true} : undefined,
    });
  }

  // What is returned, and what is thrown but is no Error, has no stack. So the worker
  // rewrites those statements, as in: throw mark(3).thrown = 'no'
  let returnedAt = 0;
  const origins = new Map(); // the lines of the latest such values
  function noteOrigin(value, line) {
    if (value instanceof Error) return;
    origins.delete(value);
    if (origins.set(value, line).size > MAX_ORIGINS) origins.delete(origins.keys().next().value);
  }
  class Mark {
    constructor(line) { this.line = returnedAt = line; }
    // A promise's value may come from a return that has run meanwhile.
    set returned(value) { if (!(value instanceof Promise)) returnedAt = this.line; }
    // What is thrown again keeps its first line, as an Error does.
    set thrown(value) { noteOrigin(value, typeof value === 'object' && origins.get(value) || this.line); }
  }
  // A script may pass a function's text to a tool, which knows no marks.
  const {toString: sourceOf} = Function.prototype;
  Function.prototype.toString = function toString() {
    return sourceOf.call(this).replace(/ \$mcpmoorLine\(\d+\)\.\w+ = /g, '');
  };

  // A script that can go no further is told the line of its newest unsettled promise.
  // Promise's own functions make theirs directly.
  const unsettled = new Set();
  globalThis.Promise = new Proxy(Promise, {
    get: (_, name, owner) => ['all', 'allSettled', 'any', 'race', 'reject', 'resolve', 'try'].includes(name) && owner === promiseProxy
      ? Promise[name].bind(Promise) : Promise[name],
    construct(_, [executor], target) {
      if (typeof executor !== 'function') throw new TypeError('a Promise needs a function');
      const place = new Error();
      if (unsettled.add(place).size > MAX_TRACKED) unsettled.delete(unsettled.values().next().value);
      const start = (resolve, reject) => executor(
        value => { unsettled.delete(place); resolve(value); },
        reason => { unsettled.delete(place); noteOrigin(reason, currentLine() || lineOf(place)); reject(reason); });
      return Reflect.construct(Promise, [start], target);
    },
  });
  const promiseProxy = globalThis.Promise;
  const {reject: rejected} = Promise;
  Promise.reject = function reject(reason) {
    noteOrigin(reason, currentLine());
    return rejected.call(this, reason);
  };

  // The worker calls this with a promise and its reason when it is rejected with no
  // handler, and with the promise alone if it gets one later.
  const rejections = new Map();
  function noteRejection(promise, ...reason) {
    if (!reason.length) rejections.delete(promise);
    else if (rejections.size < MAX_TRACKED) rejections.set(promise, reason[0]);
  }

  // Timers. The host is told when the first is due.
  const timers = new Map();
  let lastTimer = 0, firstDue = Infinity;
  function announce(due) {
    firstDue = due;
    send(IDLE, 0, due === Infinity ? '0' : String(Math.ceil(due)));
  }
  function firstTimer() {
    let first;
    for (const timer of timers.values()) if (!first || timer.due < first.due) first = timer;
    return first;
  }
  const addTimer = repeats => (callback, delay, ...args) => {
    if (typeof callback !== 'function') throw new TypeError('a timer needs a function');
    delay = Math.min(Math.max(Number(delay) || 0, 0), 2 ** 31);
    const timer = {id: ++lastTimer, due: Math.floor(readClock()) + delay, callback, args, repeats, delay};
    timers.set(timer.id, timer);
    if (timer.due < firstDue) announce(timer.due);
    return timer.id;
  };
  function clearTimer(id) {
    const due = timers.get(id)?.due;
    if (timers.delete(id) && due === firstDue) announce(firstTimer()?.due ?? Infinity);
  }
  function tick() {
    const timer = firstTimer();
    if (timer.repeats) timer.due = readClock() + Math.max(timer.delay, 1);
    else timers.delete(timer.id);
    announce(firstTimer()?.due ?? Infinity);
    timer.callback(...timer.args);
  }

  Object.assign(globalThis, {
    tools: namespace([]),
    searchTools: query => request(SEARCH, String(query?.query ?? query)),
    describeTool: name => request(DESCRIBE, String(name?.name ?? name)),
    console: {
      log, info: log, warn: log, error: log, debug: log, dir: log, table: log, trace: log, group: log,
      assert: (holds, ...values) => holds ? undefined : log('Assertion failed', ...values),
      groupEnd() {}, time() {}, timeEnd() {},
    },
    performance: {now: () => now() - began},
    setTimeout: addTimer(false), setInterval: addTimer(true), clearTimeout: clearTimer, clearInterval: clearTimer,
    setImmediate: (callback, ...args) => addTimer(false)(callback, 0, ...args), clearImmediate: clearTimer,
    queueMicrotask: callback => void Promise.resolve().then(callback).catch(fail),
  });

  // Most scripts use none of these, so each group is loaded at its first use.
  function lazily(group, ...places) {
    const load = () => {
      for (const [owner, name] of places) if (Object.getOwnPropertyDescriptor(owner, name)?.get) delete owner[name];
      hostLoad(group);
    };
    for (const [owner, name] of places) {
      Object.defineProperty(owner, name, {
        configurable: true,
        get: () => (load(), owner[name]),
        set(value) { Object.defineProperty(this, name, {value, writable: true, configurable: true}); },
      });
    }
  }
  lazily('web', ...['URL', 'URLSearchParams', 'TextEncoder', 'TextDecoder', 'atob', 'btoa', 'structuredClone', 'crypto'].map(name => [globalThis, name]));
  lazily('intl', [globalThis, 'Intl'], [Number.prototype, 'toLocaleString'], [BigInt.prototype, 'toLocaleString'],
    ...['', 'Date', 'Time'].map(part => [Date.prototype, `toLocale${part}String`]));

  function end(kind, line, text) {
    for (const reason of new Set(rejections.values())) send(REJECTION, ...explain(reason));
    send(kind, line, text);
  }
  function explain(error) {
    let text = 'a value that cannot be shown', line = 0;
    try {
      line = origins.get(error) ?? lineOf(error);
      text = error instanceof Error && error.kind ? `${error.tool ?? 'a call'} failed (${error.kind}): ${error.message}` : show(error);
    } catch {}
    return [line, text];
  }
  function fail(error) {
    end(THROW, ...explain(error));
  }

  function compile(source) {
    try {
      return evaluate(source);
    } catch (error) {
      if (error instanceof SyntaxError) error.message += ' (the code must be plain JavaScript, with no types or imports)';
      throw error;
    }
  }

  function deliver(kind, body, toolNames) {
    try {
      if (kind === START) {
        began = readClock();
        names = toolNames;
        compile(body)(line => new Mark(line)).then(value => end(RETURN, returnedAt, value === undefined ? '' : show(value))).catch(fail);
      } else if (kind === TICK) {
        tick();
      } else if (kind === ABORT) {
        end(THROW, lineOf([...unsettled].at(-1)), body);
      }
    } catch (error) {
      fail(error);
    }
  }

  hostBind(deliver, settle, noteRejection, currentLine, Promise, requestPrototype);
})();
