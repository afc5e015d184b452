// What a script sees. This runs in each new engine, and its value is the function
// to which the worker gives the host's events. A script that tampers with the
// built-ins that it uses can harm only itself.
(function () {
  'use strict';
  // send(kind, number, body) returns the line that the script is at, for a request.
  const {hostSend: send, hostRandom, hostLoad, hostCollate} = globalThis;
  // The last two would show when garbage is collected, which a replay need not repeat.
  for (const name of ['hostSend', 'hostRandom', 'hostLoad', 'hostCollate', 'WeakRef', 'FinalizationRegistry']) delete globalThis[name];
  const {parse, stringify, rawJSON} = JSON;
  const {eval: evaluate, Promise} = globalThis, {construct} = Reflect;

  // The kinds of package wire.
  const START = 1, VALUE = 2, FAILURE = 3, TICK = 4, ABORT = 6;
  const REJECTION = 9, CALL = 11, SEARCH = 12, DESCRIBE = 13, LOG = 14, IMAGE = 15, UNAWAITED = 16, IDLE = 17, RETURN = 18, THROW = 19;

  const MAX_TRACKED = 1000; // promises of each sort
  const MAX_ORIGINS = 16;

  // The clock is the time of the latest event. Each reading adds a microsecond, so
  // that a loop which waits for it ends.
  let clock = 0, began = 0;
  const now = () => (clock += 1 / 1024);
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

  // Requests to the host. A call of a function costs this engine about a microsecond, so
  // the way of a tool call and its value has few.
  const waiting = new Map(), unawaited = new Map();
  let lastRequest = 0;
  // Whatever takes an interest in a promise, be it await or then, asks for its constructor.
  class Request extends Promise {}
  Object.defineProperty(Request.prototype, 'constructor', {
    get() {
      unawaited.delete(this);
      return Promise;
    },
  });
  let newest;
  const capture = [(resolve, reject) => { newest = {resolve, reject, line: 0}; }];
  function request(kind, body) {
    const promise = construct(Promise, capture, Request), entry = newest, id = ++lastRequest;
    entry.line = send(kind, id, body);
    waiting.set(id, entry);
    unawaited.set(promise, id);
    return promise;
  }
  function rejectRequest({reject, line}, error) {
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
    let start;
    // An arrow has no prototype, which the proxy would have to list among the tools.
    const call = (args, options) => {
      start ??= `{"path":${stringify(path)},"full":`;
      const json = stringify(args);
      return request(CALL, start + (options?.full ? 'true' : 'false') + (json ? ',"arguments":' + json + '}' : '}'));
    };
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
        reason => { unsettled.delete(place); noteOrigin(reason, lineOf(new Error()) || lineOf(place)); reject(reason); });
      return Reflect.construct(Promise, [start], target);
    },
  });
  const promiseProxy = globalThis.Promise;
  const {reject: rejected} = Promise;
  Promise.reject = function reject(reason) {
    noteOrigin(reason, lineOf(new Error()));
    return rejected.call(this, reason);
  };

  // The worker calls this with a promise and its reason when it is rejected with no
  // handler, and with the promise alone if it gets one later.
  const rejections = new Map();
  Object.defineProperty(globalThis, 'hostRejection', {
    value(promise, ...reason) {
      if (!reason.length) rejections.delete(promise);
      else if (rejections.size < MAX_TRACKED && !unawaited.has(promise)) rejections.set(promise, reason[0]);
    },
  });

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
    const timer = {id: ++lastTimer, due: Math.floor(clock) + delay, callback, args, repeats, delay};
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
    if (timer.repeats) timer.due = clock + Math.max(timer.delay, 1);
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
    for (const id of unawaited.values()) send(UNAWAITED, id, '');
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

  // The usual event, a value with no long number, comes with three arguments.
  return function deliver(id, time, body, kind = VALUE, hasLongNumber, toolNames) {
    if (time > clock) clock = time;
    let entry;
    try {
      if (kind === VALUE || kind === FAILURE) {
        entry = waiting.get(id);
        waiting.delete(id);
        if (kind === FAILURE) rejectRequest(entry, Object.assign(new Error(), parse(body)));
        else entry.resolve(hasLongNumber ? parse(body, reviveInteger) : parse(body));
      } else if (kind === START) {
        began = time;
        names = toolNames;
        compile(body)(line => new Mark(line)).then(value => end(RETURN, returnedAt, value === undefined ? '' : show(value))).catch(fail);
      } else if (kind === TICK) {
        tick();
      } else if (kind === ABORT) {
        end(THROW, lineOf([...unsettled].at(-1)), body);
      }
    } catch (error) {
      if (entry) rejectRequest(entry, error); // There was no room for its value.
      else fail(error);
    }
  };
})();
