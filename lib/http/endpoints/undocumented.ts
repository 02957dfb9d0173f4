import { SetMetadata } from '@nestjs/common';

/** What `@ApiExcludeController()` does, without the optional import. */
export const Undocumented: ClassDecorator = SetMetadata('swagger/apiExcludeController', [true]);
