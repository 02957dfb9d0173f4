import { Validator } from '@seriousme/openapi-schema-validator';
import request from 'supertest';
import { useWorkspace } from '../sample-app/workspace.js';

const workspace = useWorkspace();

it('serves Swagger UI, over a valid document that describes every body', async () => {
  await request(workspace.url)
    .get('/docs')
    .expect(200, /swagger-ui/);
  const { body: document } = await request(workspace.url).get('/docs-json').expect(200);
  const { schemas } = document.components;

  expect(
    document.paths['/v1/groups/{id}/members/plan'].delete.requestBody.content['application/json'].schema,
  ).toEqual({
    $ref: '#/components/schemas/MemberFilterDto',
  });
  expect(Object.keys(document.paths['/v1/projects/{id}/objects/plan'].post.requestBody.content)).toEqual([
    'multipart/form-data',
  ]);
  expect(Object.keys(document.paths).filter((path) => /sign-in|mcp/.test(path))).toEqual([]);
  expect(schemas.MemberFilterDto.properties.employment.enum).toContain('contractor');
  expect(Object.keys(schemas).filter((name) => name.endsWith('Dto') && !schemas[name].required)).toEqual([]);
  expect(await new Validator().validate(document)).toEqual({ valid: true });
});
