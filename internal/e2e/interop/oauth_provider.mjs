// Runs oidc-provider on loopback for the resource given as the argument. It
// prints its issuer, and exits when standard input closes.
import { once } from 'node:events';
import { createServer } from 'node:http';
import Provider, { errors } from 'oidc-provider';

const resource = process.argv[2];
const server = createServer().listen(0, '127.0.0.1');
await once(server, 'listening');
const issuer = `http://127.0.0.1:${server.address().port}`;

const confidential = (client_id, grant_types) => ({
  client_id, client_secret: `${client_id} s3cret&:`, grant_types, redirect_uris: [], response_types: [],
});
const provider = new Provider(issuer, {
  clients: [confidential('resource', []), confidential('machine', ['client_credentials'])],
  scopes: ['openid', 'offline_access'],
  rotateRefreshToken: true,
  features: {
    clientCredentials: { enabled: true },
    dPoP: { enabled: true, nonceSecret: Buffer.alloc(32, 7), requireNonce: () => true },
    introspection: { enabled: true, allowedPolicy: () => true },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_, indicator) {
        if (indicator !== resource) throw new errors.InvalidTarget();
        return { scope: 'tools', audience: resource, accessTokenFormat: 'opaque' };
      },
    },
  },
});
server.on('request', provider.callback());
console.log(`issuer ${issuer}`);
process.stdin.on('end', () => process.exit()).resume();
