import { Controller, Inject, Injectable, Post, Res, UseGuards } from '@nestjs/common';
import { Effect, Plannable } from 'nestjs-plannable';
import { NameGuard, startApp, type AppSetup } from '../../support/app.js';

class Price {
  cents = 1250;
  get currency() {
    return 'EUR';
  }
  toJSON() {
    return (this.cents / 100).toFixed(2);
  }
}

@Injectable()
export class Printer {
  printed: string[] = [];

  @Effect()
  async print(receipt): Promise<void> {
    this.printed.push(JSON.stringify(receipt.price));
  }
}

@Controller()
@UseGuards(NameGuard)
class Receipts {
  constructor(@Inject(Printer) private readonly printer: Printer) {}

  @Post('receipts')
  @Plannable()
  async issue(@Res({ passthrough: true }) response) {
    response.cookie('session', 'live-session');
    await this.printer.print({ price: new Price(), at: new Date(Date.now()) });
  }
}

/** An app whose plans hold what formats 1 and 2 store differently: a class instance, a clock's time and a cookie. */
export const startReceipts = (setup: AppSetup = {}) =>
  startApp({ controllers: [Receipts], providers: [Printer], ...setup });
