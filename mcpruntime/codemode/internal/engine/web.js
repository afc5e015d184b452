// The harmless parts of a browser that models take for granted.
(function () {
  'use strict';
  const {hostURL, hostDecode} = globalThis;
  delete globalThis.hostURL;
  delete globalThis.hostDecode;

  // A binary string has one character for each byte.
  const toBytes = binary => Uint8Array.from(binary, c => c.charCodeAt(0));
  const toUTF8 = text => unescape(encodeURIComponent(String(text).toWellFormed()));
  const named = (name, message) => Object.assign(new Error(message), {name});

  function btoa(binary) {
    if (/[^\0-\xff]/.test(binary)) throw named('InvalidCharacterError', 'btoa takes only Latin-1; use new TextEncoder().encode(text).toBase64()');
    return toBytes(String(binary)).toBase64();
  }
  function atob(base64) {
    const bytes = Uint8Array.fromBase64(String(base64));
    let binary = '';
    for (let i = 0; i < bytes.length; i += 4096) binary += String.fromCharCode(...bytes.subarray(i, i + 4096));
    return binary;
  }

  class TextEncoder {
    encoding = 'utf-8';
    encode(text = '') { return toBytes(toUTF8(text)); }
  }
  class TextDecoder {
    encoding = 'utf-8';
    constructor(label = 'utf-8') {
      if (!/^utf-?8$/i.test(label)) throw new RangeError('TextDecoder knows only UTF-8');
    }
    decode(data = []) {
      const bytes = ArrayBuffer.isView(data) ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data);
      return hostDecode(bytes.toBase64()).replace(/^\uFEFF/, '');
    }
  }

  const formEncode = text => encodeURIComponent(text.toWellFormed()).replace(/[!'()~]/g, escape).replaceAll('%20', '+');
  const formDecode = text => hostDecode(btoa(toUTF8(text.replaceAll('+', ' ')).replace(/%[0-9a-f]{2}/gi, unescape)));
  const parseQuery = query => query.replace(/^\?/, '').split('&').filter(Boolean).map(pair => {
    const [name, ...value] = pair.split('=');
    return [formDecode(name), formDecode(value.join('='))];
  });

  let paramsOf;
  class URLSearchParams {
    #url; // whose query this is, if any
    #own;
    static {
      paramsOf = url => {
        const params = new URLSearchParams();
        params.#url = url;
        return params;
      };
    }
    constructor(init = '') {
      this.#own = typeof init !== 'object' || init === null
        ? parseQuery(String(init))
        : Array.from(init[Symbol.iterator] ? init : Object.entries(init), ([name, value]) => [String(name), String(value)]);
    }
    get #pairs() { return this.#url ? parseQuery(this.#url.search) : this.#own; }
    set #pairs(pairs) {
      if (this.#url) this.#url.search = new URLSearchParams(pairs);
      else this.#own = pairs;
    }
    get size() { return this.#pairs.length; }
    getAll(name) { return this.#pairs.filter(([n]) => n === String(name)).map(([, value]) => value); }
    get(name) { return this.getAll(name)[0] ?? null; }
    has(name, value) { return this.getAll(name).some(v => value === undefined || v === String(value)); }
    append(name, value) { this.#pairs = [...this.#pairs, [String(name), String(value)]]; }
    delete(name, value) { this.#pairs = this.#pairs.filter(([n, v]) => n !== String(name) || value !== undefined && v !== String(value)); }
    set(name, value) {
      const pairs = this.#pairs, isNamed = ([n]) => n === String(name), first = pairs.findIndex(isNamed);
      this.#pairs = pairs.filter(pair => !isNamed(pair)).toSpliced(first < 0 ? pairs.length : first, 0, [String(name), String(value)]);
    }
    sort() { this.#pairs = this.#pairs.toSorted(([a], [b]) => (a > b) - (a < b)); }
    forEach(callback) { for (const [name, value] of this) callback(value, name, this); }
    keys() { return this.#pairs.map(([name]) => name).values(); }
    values() { return this.#pairs.map(([, value]) => value).values(); }
    entries() { return this.#pairs.map(pair => [...pair]).values(); }
    [Symbol.iterator]() { return this.entries(); }
    toString() { return this.#pairs.map(pair => pair.map(formEncode).join('=')).join('&'); }
  }

  class URL {
    #parts;
    #params = paramsOf(this);
    static {
      for (const part of ['href', 'protocol', 'username', 'password', 'host', 'hostname', 'port', 'pathname', 'search', 'hash']) {
        Object.defineProperty(this.prototype, part, {
          get() { return this.#parts[part]; },
          set(value) { this.#change(this.href, part, value); },
        });
      }
    }
    constructor(url, base) {
      if (base === undefined) this.#change(url, '', '');
      else this.#change(base, 'reference', url);
    }
    #change(url, part, value) {
      const parts = hostURL(String(url), part, String(value));
      if (!parts) throw new TypeError(`Invalid URL: ${part ? value : url}`);
      this.#parts = JSON.parse(parts);
    }
    static parse(url, base) {
      try { return new URL(url, base); } catch { return null; }
    }
    static canParse(url, base) { return URL.parse(url, base) !== null; }
    get origin() { return /^(https?|wss?|ftp):$/.test(this.protocol) ? `${this.protocol}//${this.host}` : 'null'; }
    get searchParams() { return this.#params; }
    toString() { return this.href; }
    toJSON() { return this.href; }
  }

  function clone(value, copies) {
    if (typeof value === 'function' || typeof value === 'symbol') throw named('DataCloneError', `a ${typeof value} cannot be cloned`);
    if (value === null || typeof value !== 'object') return value;
    if (copies.has(value)) return copies.get(value);
    if (value instanceof Date) return new Date(value);
    if (value instanceof RegExp) return new RegExp(value);
    if (value instanceof Error) return named(value.name, value.message);
    if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) return value.slice();
    const copy = value instanceof Map ? new Map() : value instanceof Set ? new Set() : Array.isArray(value) ? [] : {};
    copies.set(value, copy);
    if (copy instanceof Map) value.forEach((v, key) => copy.set(clone(key, copies), clone(v, copies)));
    if (copy instanceof Set) value.forEach(v => copy.add(clone(v, copies)));
    for (const [key, v] of Object.entries(value)) {
      Object.defineProperty(copy, key, {value: clone(v, copies), writable: true, enumerable: true, configurable: true});
    }
    return copy;
  }

  // Math.random is ChaCha8, seeded by the host's secure generator.
  const crypto = {
    getRandomValues(array) {
      const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
      bytes.forEach((_, i) => { bytes[i] = Math.random() * 256; });
      return array;
    },
    randomUUID() {
      const bytes = crypto.getRandomValues(new Uint8Array(16));
      bytes[6] = bytes[6] & 0x0f | 0x40;
      bytes[8] = bytes[8] & 0x3f | 0x80;
      return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
    },
  };

  const structuredClone = value => clone(value, new Map());
  for (const [name, value] of Object.entries({URL, URLSearchParams, TextEncoder, TextDecoder, atob, btoa, structuredClone, crypto})) {
    if (!Object.hasOwn(globalThis, name)) globalThis[name] = value; // The script may have made its own.
  }
})();
