import type { INestApplication } from '@nestjs/common';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { withPlans } from 'nestjs-plannable/swagger';

/** Serves Swagger UI at `/docs`, and its document at `/docs-json`. */
export function serveSwaggerUi(app: INestApplication): void {
  const config = new DocumentBuilder()
    .setTitle('Sample workspace')
    .addBearerAuth()
    .addSecurityRequirements('bearer')
    .build();
  SwaggerModule.setup('docs', app, () => withPlans(app, SwaggerModule.createDocument(app, config)));
}
